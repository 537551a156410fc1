#include "os/linux/imports.hpp"

#include <dlfcn.h>

#include <memory>
#include <utility>
#include <vector>

#include "os/linux/import_slots.hpp"
#include "os/linux/linker.hpp"

namespace kpk {

void ImportBinder::bind(const dl_phdr_info& object) const {
  visit_import_slots(object, [&](const ImportSlot& slot) {
    if (slot.function() == nullptr) return;
    if (void* const chosen = choose_(object.dlpi_name, slot.symbol, slot.is_lazy() ? nullptr : slot.function()))
      slot.set(chosen);
  });
}

void ImportBinder::bind_if(const std::function<bool(const dl_phdr_info&)>& is_relocated) {
  visit_objects([&](const dl_phdr_info& object) {
    // Another object may lie where one that has been unloaded did.
    if (std::exchange(unloads_, object.dlpi_subs) != object.dlpi_subs) seen_.clear();
    if (is_relocated(object) && seen_.insert(object.dlpi_phdr).second) bind(object);
    return false;
  });
}

void ImportBinder::bind_all(const std::function<void(const void*)>& then) {
  std::set<std::string> names;
  visit_objects([&](const dl_phdr_info& object) {
    names.emplace(object.dlpi_name);
    return false;
  });
  // An object is listed before it is relocated. Opening it waits until that is done, and keeps it loaded.
  std::vector<std::unique_ptr<void, int (*)(void*)>> held;
  std::erase_if(names, [&](const std::string& name) {
    return !held.emplace_back(dlopen(name.empty() ? nullptr : name.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  });
  dlerror();
  bind_if([&](const dl_phdr_info& object) { return names.contains(object.dlpi_name); });
  std::vector<const void*> addresses;
  visit_objects([&](const dl_phdr_info& object) {
    if (names.contains(object.dlpi_name)) addresses.push_back(object.dlpi_phdr);
    return false;
  });
  for (const void* const address : addresses) then(address);
}

}  // namespace kpk
