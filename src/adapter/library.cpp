#include "adapter/library.hpp"

#include <algorithm>

#include "binary/elf.hpp"
#include "binary/fatbin.hpp"
#include "package/import.hpp"
#include "support/files.hpp"
#include "support/mapping.hpp"
#include "support/process.hpp"

namespace kpk::adapter {
namespace {

constexpr uint32_t kIsaOfCuda12 = 800;
// One toolkit builds a whole library, and reading all the thousands of fatbins in some would take seconds.
constexpr size_t kFatbinsToSample = 8;

}  // namespace

Library::Library(const LoadedObject& object)
    : path_(object.path), name_(stem_of(object.path)), is_program_(object.path == program_path()) {
  try {
    SharedBytes file = map_file(path_);
    const ElfFile elf(file.view);
    const ElfFile::Section* const section = elf.find_section(".nv_fatbin");
    if (section == nullptr) return;
    fatbins_ = split_fatbins(section->data);
    shift_ = object.base + section->address - reinterpret_cast<uintptr_t>(section->data.data());
    const ElfFile::Section* const names = elf.find_section(".dynstr");
    links_old_runtime_ = names != nullptr && contains(names->data, "libcudart.so.11");
    file_ = std::move(file);
  } catch (const Error&) {
    fatbins_.clear();  // Its modules are still served when they are loaded, as code in memory.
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

bool Library::has_old_runtime() const {
  if (links_old_runtime_) return true;
  for (size_t i = 0; i < std::min(size(), kFatbinsToSample); ++i) {
    for (const Image& image : module(i).images) {
      if (image.is_ptx()) return image.version < kIsaOfCuda12;
    }
  }
  return false;
}

std::shared_ptr<Library> Libraries::find(const LoadedObject& object) {
  const Lock lock(mutex_);
  std::shared_ptr<Library>& library = known_[{object.path, object.base}];
  if (!library) library = std::make_shared<Library>(object);
  return library;
}

std::shared_ptr<Library> Libraries::containing(const void* address) {
  const std::optional<LoadedObject> object = object_containing(address);
  return object ? find(*object) : nullptr;
}

std::vector<std::shared_ptr<Library>> Libraries::loaded() {
  std::vector<std::shared_ptr<Library>> libraries;
  for (const LoadedObject& object : loaded_objects()) {
    if (auto library = find(object); library->size() > 0) libraries.push_back(std::move(library));
  }
  return libraries;
}

}  // namespace kpk::adapter
