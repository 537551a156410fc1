#include "adapter/cuda11/blank_tables.hpp"

#include "adapter/adapter.hpp"

namespace kpk::adapter {
namespace {

/// Says whether anybody has got a function that takes a symbol. From now on `listener` is called before anybody does.
bool watch_symbol_functions(void (*listener)()) {
  return reinterpret_cast<bool (*)(void (*)())>(find_linked("kpk_watch_symbol_functions"))(listener);
}

}  // namespace

bool BlankTables::may_stay_blank(const TrackedModule& module) {
  const auto on_symbol_function = [] {
    if (Adapter::is_running()) Adapter::get().blank_tables().fill_all();
  };
  return module.library && module.library->may_use_shared_runtime() && !watch_symbol_functions(on_symbol_function);
}

bool BlankTables::leave_blank(const std::shared_ptr<TrackedModule>& module, std::string_view table, CUcontext context,
                              const void* caller) {
  const std::shared_ptr<Library> asker = Libraries::of_process().containing(caller);
  if (!asker || !asker->is_shared_runtime() || !may_stay_blank(*module)) return false;
  Lock lock(mutex_);
  tables_.push_back(std::make_shared<const Table>(Table{module, std::string(table), context}));
  lock.unlock();
  return may_stay_blank(*module);  // Another thread may have got such a function just before the table was listed.
}

/// A table stays listed until it is filled, so that a second thread which comes here waits for it too.
void BlankTables::fill_all() {
  Lock lock(mutex_);
  const std::list<std::shared_ptr<const Table>> tables = tables_;
  lock.unlock();
  for (const std::shared_ptr<const Table>& table : tables) {
    try {
      if (const std::shared_ptr<TrackedModule> module = table->module.lock()) {
        const std::shared_lock stays_loaded(module->unloading);
        if (module->served) Adapter::get().load_code_of(*module, table->name, table->context);
      }
      const Lock removing(mutex_);
      tables_.remove(table);
    } catch (const std::exception& error) {
      Adapter::get().log().warn("cannot give ", printable(table->name), " its contents: ", error.what());
    }
  }
}

void BlankTables::forget(CUcontext ended) {
  const Lock lock(mutex_);
  tables_.remove_if([&](const std::shared_ptr<const Table>& table) { return table->context == ended; });
}

}  // namespace kpk::adapter
