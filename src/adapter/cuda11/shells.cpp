#include "adapter/cuda11/shells.hpp"

#include <algorithm>

#include "adapter/modules/decide.hpp"
#include "binary/cubin_edit.hpp"
#include "compiler/driver_compiler.hpp"
#include "driver/driver.hpp"
#include "recipes/side_recipes.hpp"

namespace kpk::adapter {
namespace {

// A shell's number is written in the sizes of its variables, since a size can be read with no copy from the GPU. Each
// is one more than a digit.
constexpr size_t kDigitBase = 256;
constexpr std::array kDigitNames{"kpack_shell_0", "kpack_shell_1", "kpack_shell_2"};
constexpr size_t kLastShell = kDigitBase * kDigitBase * kDigitBase - 1;

NumbersByName sizes_for(size_t number) {
  NumbersByName sizes;
  for (const char* const name : kDigitNames) sizes[name] = std::exchange(number, number / kDigitBase) % kDigitBase + 1;
  return sizes;
}

std::string shell_text(size_t number) {
  std::string text(kEmptyModule);
  for (const auto& [name, size] : sizes_for(number)) text += cat(".visible .global .b8 ", name, '[', size, "];\n");
  return text;
}

bool with_wrappers(std::span<FatbinWrapper> wrappers, const std::function<void()>& action) {
  return with_writable_data(reinterpret_cast<uintptr_t>(wrappers.data()), wrappers.size_bytes(), action);
}

bool is_in_place(const Shell& shell) {
  bool holds_shell = false;
  with_wrappers({shell.place, 1}, [&] { holds_shell = shell.place->fatbin == shell.fatbin.data(); });
  return holds_shell;
}

/// A runtime on another thread may read the wrapper meanwhile, and can load it after each of these steps.
void put_in_place(const Shell& shell) {
  if (shell.place->fatbin != shell.original.fatbin) return;
  std::atomic_ref(shell.place->fatbin) = shell.fatbin.data();
  std::atomic_ref(shell.place->version) = FatbinWrapper::kPlain;
  std::atomic_ref(shell.place->pieces) = nullptr;
}

}  // namespace

bool Shells::needs_shell(const Library& library, const FatbinWrapper& wrapper) const {
  // The pieces of a link have wrappers too, which lie elsewhere and are never loaded.
  const std::optional<size_t> index = library.index_of(wrapper.fatbin);
  if (wrapper.magic != FatbinWrapper::kMagic || !index) return false;
  const Module module = library.module(*index);
  const std::vector<Device> devices = distinct_devices();
  // Its list of pieces may not be filled in yet.
  if (wrapper.version == FatbinWrapper::kLinked) return library.has_ptx_pieces() && !has_sass_for_all(module, devices);
  // A load that the policy forbids can be refused only if it comes through the adapter.
  const bool may_compile = front_.loader.settings().rules.policy != Policy::kNoCompile;
  const auto compiles = [&](const SharedChoice& shared) {
    return shared.ptx != nullptr || (!may_compile && shared.needs_compiler());
  };
  return wrapper.version == FatbinWrapper::kPlain &&
         std::ranges::any_of(choose_for_each_kind(module, devices, front_.loader.settings().rules), compiles);
}

std::vector<Shells::EmptyCubin> Shells::compile_empty_cubins() {
  std::vector<EmptyCubin> empty_cubins;
  for (const Device& device : distinct_devices()) {
    EmptyCubin& empty = empty_cubins.emplace_back(EmptyCubin{device.arch});
    if (why_not_nvptx({.kind = Image::Kind::kPtx, .arch = {50}}, device, {})) continue;
    const SharedRecipe recipe = text_recipe(front_.workspace, shell_text(kLastShell), device, "a shell");
    empty.bytes = front_.loader.engine().request(recipe, Priority::kDemand).wait()->bytes;
  }
  return empty_cubins;
}

void Shells::install(const std::shared_ptr<Library>& library) {
  Lock lock(mutex_);
  if (installed_.contains(library)) return;
  lock.unlock();
  const std::span<FatbinWrapper> places = library->wrappers();
  std::vector<FatbinWrapper> wrappers;
  if (places.empty() || !with_wrappers(places, [&] { wrappers.assign(places.begin(), places.end()); }))
    fail(ErrorKind::kFormat, "its CUDA runtime is older than 12, and its table of modules cannot be changed");
  // Another thread is opening the library, and will come here when the linker has filled the table in.
  if (std::ranges::any_of(wrappers, [&](const FatbinWrapper& each) { return library->is_unrelocated(each.fatbin); }))
    return;
  std::vector<size_t> chosen;
  for (size_t i = 0; i < wrappers.size(); ++i) {
    if (needs_shell(*library, wrappers[i])) chosen.push_back(i);
  }
  const std::vector<EmptyCubin> empty_cubins = chosen.empty() ? std::vector<EmptyCubin>() : compile_empty_cubins();
  const auto make_fatbin = [&](size_t number) {
    if (std::ranges::any_of(empty_cubins, [](const EmptyCubin& empty) { return empty.bytes.empty(); }))
      return wrap_for_driver(shell_text(number), "");
    std::deque<std::string> cubins;
    Fatbin entries;
    for (const EmptyCubin& empty : empty_cubins) {
      cubins.push_back(shrink_variables(empty.bytes, sizes_for(number)));
      entries.push_back({.kind = FatbinEntry::Kind::kSass, .arch = empty.arch, .stored = cubins.back()});
    }
    return write_fatbin(entries);
  };

  lock.lock();
  if (installed_.contains(library) || shells_.size() + chosen.size() > kLastShell) return;
  std::vector<Shell*> made;
  for (const size_t i : chosen) {
    std::string fatbin = make_fatbin(shells_.size());
    made.push_back(&shells_.emplace_back(&places[i], wrappers[i], std::move(fatbin)));
  }
  size_ = shells_.size();
  installed_[library] = made;
  with_wrappers(places, [&] { std::ranges::for_each(made, [](const Shell* shell) { put_in_place(*shell); }); });
  library->reached = true;
}

std::vector<void*> Shells::take_orphans() {
  std::vector<void*> orphans;
  const Lock lock(mutex_);
  std::erase_if(installed_, [&](const auto& entry) {
    if (entry.second.empty()) return entry.first.expired();
    if (is_in_place(*entry.second[0])) return false;
    for (Shell* const shell : entry.second) {
      if (void* const library = shell->library.exchange(nullptr)) orphans.push_back(library);
    }
    return true;
  });
  return orphans;
}

Shell* Shells::identify(void* module) {
  if (size_ == 0 || module == nullptr) return nullptr;
  size_t number = 0;
  for (auto name = kDigitNames.rbegin(); name != kDigitNames.rend(); ++name) {
    CUdeviceptr address = 0;
    size_t size = 0;
    if (driver().cuModuleGetGlobal(&address, &size, static_cast<CUmodule>(module), *name) != CUDA_SUCCESS)
      return nullptr;
    number = number * kDigitBase + size - 1;
  }
  const Lock lock(mutex_);
  return number < shells_.size() ? &shells_[number] : nullptr;
}

const void* Shells::original_of(const void* image) {
  if (size_ == 0 || image == nullptr || !is_wrapper(image)) return image;
  const void* const fatbin = static_cast<const FatbinWrapper*>(image)->fatbin;
  const Lock lock(mutex_);
  const auto found = std::ranges::find(shells_, fatbin, [](const Shell& shell) { return shell.fatbin.data(); });
  return found != shells_.end() ? &found->original : image;
}

}  // namespace kpk::adapter
