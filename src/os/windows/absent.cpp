// What Windows lacks, and so needs no guarding against: fork, signals, a low limit on open files, and a locale that
// NVIDIA's libraries share.

#include "os/close_on_fork.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"

namespace kpk {

void on_fork(void (* /*prepare*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

CloseOnFork::CloseOnFork(int descriptor) : descriptor_(descriptor) {}
CloseOnFork::~CloseOnFork() {}
void CloseOnFork::close_all() {}

void block_signals() {}
void unblock_signals() {}

void require_free_descriptor() {}

ScopedLocale::ScopedLocale(Kind /*kind*/) {}
ScopedLocale::~ScopedLocale() {}

}  // namespace kpk
