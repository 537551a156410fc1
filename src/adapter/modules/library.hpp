#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>

#include "binary/fatbin.hpp"
#include "os/linux/linker.hpp"
#include "os/linux/mapped_files.hpp"
#include "os/mutex.hpp"
#include "prefetch/module_source.hpp"

namespace kpk::adapter {

/// The fatbins of the program or of a library in it. They are read from the file, which stays mapped while this
/// object lives. Thread-safe.
class Library final : public ModuleSource {
 public:
  /// `file` is where the object's file can be opened. It is empty if that has no fatbins or cannot be read.
  Library(const LoadedObject& object, const std::string& file);

  const std::string& path() const { return path_; }
  const std::string& name() const override { return name_; }
  bool is_program() const override { return is_program_; }

  size_t size() const override { return fatbins_.size(); }
  Module module(size_t index) const override;
  Module module_with_pieces(size_t index) const override;
  /// A fatbin's size is known without reading it, and PTX compresses about eightfold.
  uint64_t scan_memory(size_t index) const override { return 24 * fatbins_[index].size(); }

  /// Of the fatbin that the process has at `address`.
  std::optional<size_t> index_of(const void* address) const;

  bool has_ptx_pieces() const;

  /// Where the process has the wrappers that the library registers with its runtime.
  std::span<FatbinWrapper> wrappers() const { return wrappers_; }

  /// Whether a pointer in its data is still as the file has it.
  bool is_unrelocated(const void* pointer) const {
    return reinterpret_cast<uintptr_t>(pointer) < std::max<uintptr_t>(base_, 1);
  }

  /// Whether it goes with a CUDA runtime before 12, which loads code by a private way.
  bool has_old_runtime() const { return runtime_era() < Era::kCuda12; }
  bool is_for_cuda_11() const { return runtime_era() == Era::kCuda11; }
  /// Whether it is the shared runtime of CUDA 11 itself.
  bool is_shared_runtime() const { return is_shared_runtime_; }
  bool may_have_static_runtime() const;
  /// It is linked with that runtime, or else has none of its own and so must open one, as TensorFlow does.
  bool may_use_shared_runtime() const { return links_old_runtime_ || (is_for_cuda_11() && !may_have_static_runtime()); }

  /// Whether it is linked with the shared runtime of CUDA 11, and its file cannot be read.
  bool is_unreadable_cuda_11() const { return is_unreadable_cuda_11_; }

  /// Whether its file could not be read just then, as for lack of a descriptor.
  bool has_met_shortage() const { return has_met_shortage_; }

  /// Set once any of its code has come through the adapter.
  std::atomic<bool> reached = false;

 private:
  enum class Era { kBeforeCuda11, kCuda11, kCuda12 };
  Era runtime_era() const;

  std::string path_;
  std::string name_;
  bool is_program_;
  uintptr_t base_;
  bool links_old_runtime_ = false;
  bool is_shared_runtime_ = false;
  bool is_unreadable_cuda_11_ = false;
  bool has_met_shortage_ = false;
  bool has_one_link_ = false;
  mutable std::atomic<std::optional<bool>> has_static_runtime_;
  std::string_view constants_;
  std::string_view pieces_;
  std::span<FatbinWrapper> wrappers_;
  SharedBytes file_;
  std::vector<std::string_view> fatbins_;
  uintptr_t shift_ = 0;  ///< From an address in `file_` to the one in the loaded library.
};

/// Reads each library once, and lets go of it after it has been closed. Thread-safe.
class Libraries {
 public:
  /// It is never destroyed.
  static Libraries& of_process();

  /// Whether the code at `address` is in the shared runtime of CUDA 11, or in a library that has the static one.
  bool holds_old_runtime(const void* address);
  /// Whether the code at `address` is in a library with the PTX of a device link, or in the shared runtime of one.
  bool may_load_device_link(const void* address);
  /// Null for an address that lies in none.
  std::shared_ptr<Library> containing(const void* address);
  /// Those that are loaded now and have fatbins, or are is_unreadable_cuda_11().
  std::vector<std::shared_ptr<Library>> loaded();
  /// The same, as the Prefetcher knows them.
  ModuleSources sources();
  /// The readable modules of the library that has the named one. Empty for code in memory.
  std::vector<Module> modules_beside(const std::string& module);

 private:
  struct Known {
    std::string opened_as;
    std::string file_id;
    std::optional<std::string> file_version;
    std::shared_ptr<Library> library;
  };

  std::shared_ptr<Library> find(const LoadedObject& object);
  void read_files() KPK_REQUIRES(mutex_);
  void forget_closed() KPK_REQUIRES(mutex_);

  Mutex mutex_;
  // These two go by the address that an object is loaded at.
  std::map<uintptr_t, Known> known_ KPK_GUARDED_BY(mutex_);
  std::map<uintptr_t, MappedFile> files_ KPK_GUARDED_BY(mutex_);
  /// Where may_load_device_link() has last found none, and loads_so_far() then. A runtime asks dozens of times.
  std::pair<uintptr_t, uint64_t> without_link_ KPK_GUARDED_BY(mutex_);
  uint64_t loads_ KPK_GUARDED_BY(mutex_) = 0;    ///< When `files_` was read.
  uint64_t unloads_ KPK_GUARDED_BY(mutex_) = 0;  ///< When `known_` was last checked.
};

/// For what is noted about libraries, and must not keep their files mapped.
template <class Value>
using ByLibrary = std::map<std::weak_ptr<Library>, Value, std::owner_less<>>;

}  // namespace kpk::adapter
