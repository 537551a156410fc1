// Files that are mapped into memory. Reading a part that another program has cut off the file raises SIGBUS, and kpack
// may have no handler for that. So whatever is read long after the file was opened goes through the functions here.
#pragma once

#include "base/bytes.hpp"

namespace kpk {

bool is_mapped(const SharedBytes& bytes);

/// Takes the pages that have been read out of this process's memory. They are read again when they are needed. It does
/// nothing unless `bytes` lie in a mapped file.
void release_pages(const SharedBytes& bytes);

/// A copy if `bytes` lie in a mapped file, and otherwise the same bytes. Throws if the file has been truncated.
SharedBytes snapshot(const SharedBytes& bytes);

/// Throws if snapshot() would. For bytes of which only a few are going to be read, and at once.
inline void require_intact(const SharedBytes& bytes) {
  if (!bytes.view.empty()) snapshot({bytes.view.substr(bytes.view.size() - 1), bytes.owner});
}

/// For the tool, which owns its process and reads mapped files directly: a truncated one then ends it with a message.
void exit_on_truncated_file();

}  // namespace kpk
