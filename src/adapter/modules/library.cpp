#include "adapter/modules/library.hpp"

#include <algorithm>

#include "arch/catalogue.hpp"
#include "base/once.hpp"
#include "binary/elf.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "os/process.hpp"
#include "package/import.hpp"
#include "package/link_set.hpp"

namespace kpk::adapter {
namespace {

// One toolkit builds a whole library, and reading all the thousands of fatbins in some would take seconds.
constexpr size_t kFatbinsToSample = 8;

}  // namespace

Library::Library(const LoadedObject& object, const std::string& file)
    : path_(object.path), name_(stem_of(object.path)), is_program_(object.path == program_path()), base_(object.base) {
  try {
    SharedBytes bytes = map_file(file);
    const ElfFile elf(bytes.view);
    const auto section = [&](std::string_view name) {
      const ElfFile::Section* const found = elf.find_section(name);
      return found != nullptr ? *found : ElfFile::Section();
    };
    const ElfFile::Section code = section(kElfFatbins);
    if (code.data.empty() && name_ != "libcudart.so") return;
    // A wheel's copy is called libcudart-1f2e3d4c.so.11.0.
    const std::string_view names = section(".dynstr").data;
    const std::string_view runtime = c_string_at(names, std::min(find_text(names, "libcudart"), names.size()));
    links_old_runtime_ = contains(runtime, ".so.11");
    is_shared_runtime_ = links_old_runtime_ && name_ == "libcudart.so";

    if (code.data.empty()) return;
    fatbins_ = split_fatbins(code.data);
    shift_ = object.base + code.address - reinterpret_cast<uintptr_t>(code.data.data());
    constants_ = section(".rodata").data;
    pieces_ = section(kElfPieces).data;
    const ElfFile::Section wrappers = section(kElfWrappers);
    wrappers_ = {std::bit_cast<FatbinWrapper*>(object.base + wrappers.address),
                 wrappers.data.size() / sizeof(FatbinWrapper)};
    size_t links = 0;
    for (size_t i = 0; i < wrappers_.size(); ++i)
      links +=
          read_at<FatbinWrapper>(wrappers.data, i * sizeof(FatbinWrapper)).version == FatbinWrapper::kLinked ? 1 : 0;
    has_one_link_ = links == 1;
    file_ = std::move(bytes);
  } catch (const Error& error) {
    has_met_shortage_ = error.is_shortage();
    fatbins_.clear();  // Its modules are still served when they are loaded, as code in memory.
    is_unreadable_cuda_11_ = is_linked_with(base_, "libcudart.so.11.0");
  }
}

Module Library::module(size_t index) const {
  require_intact({fatbins_[index], file_.owner});  // A library that has been closed may have been built again.
  return {.name = module_name(index), .images = images_of(read_fatbin(fatbins_[index]), file_.owner)};
}

std::optional<size_t> Library::index_of(const void* address) const {
  const auto loaded_at = [&](std::string_view fatbin) { return reinterpret_cast<uintptr_t>(fatbin.data()) + shift_; };
  const auto found = std::ranges::find(fatbins_, reinterpret_cast<uintptr_t>(address), loaded_at);
  return found == fatbins_.end() ? std::nullopt : std::optional<size_t>(found - fatbins_.begin());
}

Module Library::module_with_pieces(size_t index) const {
  Module found = module(index);
  if (!has_one_link_ || std::ranges::any_of(found.images, &Image::is_ptx)) return found;
  std::vector<Module> pieces;
  for (const Fatbin& piece : read_fatbins(pieces_)) pieces.push_back({.images = images_of(piece, file_.owner)});
  std::ranges::move(make_link_sets(pieces), std::back_inserter(found.images));
  return found;
}

bool Library::has_ptx_pieces() const {
  return std::ranges::any_of(read_fatbins(pieces_), [](const Fatbin& piece) {
    return std::ranges::count(piece, FatbinEntry::Kind::kPtx, &FatbinEntry::kind) > 0;
  });
}

Library::Era Library::runtime_era() const {
  if (links_old_runtime_) return Era::kCuda11;
  std::vector<Image> images;
  for (size_t i = 0; i < std::min(size(), kFatbinsToSample); ++i)
    std::ranges::move(module(i).images, std::back_inserter(images));
  if (!pieces_.empty()) std::ranges::move(images_of(read_fatbin(pieces_), nullptr), std::back_inserter(images));
  const auto ptx = std::ranges::find_if(images, &Image::is_ptx);
  if (ptx == images.end() || ptx->version >= kIsaOfCuda12) return Era::kCuda12;
  return ptx->version >= kIsaOfCuda11 ? Era::kCuda11 : Era::kBeforeCuda11;
}

bool Library::may_have_static_runtime() const {
  if (const std::optional<bool> known = has_static_runtime_) return *known;
  // Its symbols are hidden, but it has the names of its errors. So has the device runtime, which nvcc may link in.
  const bool found = find_text(constants_, "cudaErrorInsufficientDriver") != std::string_view::npos;
  has_static_runtime_ = found;
  return found;
}

Libraries& Libraries::of_process() {
  return *make_once([] { return new Libraries; });
}

bool Libraries::holds_old_runtime(const void* address) {
  const std::shared_ptr<Library> library = containing(address);
  try {
    return library &&
           (library->is_shared_runtime() || (library->is_for_cuda_11() && library->may_have_static_runtime()));
  } catch (const Error&) {
    return false;
  }
}

bool Libraries::may_load_device_link(const void* address) {
  const std::optional<LoadedObject> asker = object_containing(address);
  if (!asker) return false;
  const std::pair now(asker->base, loads_so_far());
  Lock lock(mutex_);
  if (without_link_ == now) return false;
  lock.unlock();

  const std::string name(base_name(asker->path));
  std::vector<LoadedObject> users{*asker};
  if (name.starts_with("libcudart")) {
    users = loaded_objects();
    std::erase_if(users, [&](const LoadedObject& user) { return !is_linked_with(user.base, name.c_str()); });
  }
  try {
    if (std::ranges::any_of(users, [&](const LoadedObject& user) { return find(user)->has_ptx_pieces(); })) return true;
  } catch (const Error&) {
    return false;
  }
  lock.lock();
  without_link_ = now;
  return false;
}

void Libraries::read_files() {
  loads_ = loads_so_far();
  files_ = files_of_loaded_objects();
}

/// Another file may have been loaded at the same address since, or the same one after it has been written again.
void Libraries::forget_closed() {
  read_files();
  std::erase_if(known_, [&](const auto& entry) KPK_REQUIRES(mutex_) {
    const auto& [base, known] = entry;
    const auto file = files_.find(base);
    if (file == files_.end()) return !known.file_id.empty();
    const std::optional<std::string> version = file_version(file->second.path);
    return file->second.id != known.file_id || (version && version != known.file_version);
  });
}

std::shared_ptr<Library> Libraries::find(const LoadedObject& object) {
  const Lock lock(mutex_);
  if (const uint64_t unloads = unloads_so_far(); std::exchange(unloads_, unloads) != unloads) forget_closed();
  Known& known = known_[object.base];
  if (known.library && known.opened_as == object.path && !known.library->has_met_shortage()) return known.library;
  if (loads_ != loads_so_far()) read_files();
  const MappedFile file = files_.contains(object.base) ? files_.at(object.base) : MappedFile{"", object.path};
  known = {object.path, file.id, file_version(file.path), std::make_shared<Library>(object, file.path)};
  return known.library;
}

std::shared_ptr<Library> Libraries::containing(const void* address) {
  const std::optional<LoadedObject> object = object_containing(address);
  return object ? find(*object) : nullptr;
}

std::vector<std::shared_ptr<Library>> Libraries::loaded() {
  std::vector<std::shared_ptr<Library>> libraries;
  for (const LoadedObject& object : loaded_objects()) {
    if (auto library = find(object); library->size() > 0 || library->is_unreadable_cuda_11())
      libraries.push_back(std::move(library));
  }
  return libraries;
}

ModuleSources Libraries::sources() {
  const std::vector<std::shared_ptr<Library>> libraries = loaded();
  return {libraries.begin(), libraries.end()};
}

std::vector<Module> Libraries::modules_beside(const std::string& module) {
  std::vector<Module> modules;
  for (const std::shared_ptr<Library>& library : loaded()) {
    if (!library->reached || !module.starts_with(library->name() + '#')) continue;
    for (size_t i = 0; i < library->size(); ++i) {
      try {
        modules.push_back(library->module(i));
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the program loads it, the fault is reported there.
      }
    }
  }
  return modules;
}

}  // namespace kpk::adapter
