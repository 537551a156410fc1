// The driver's linker stays the program's. PTX that is added to it is compiled by kpack, as a piece of a device link
// is, and the linker gets the cubin.

#include "adapter/hook_list.hpp"
#include "adapter/hooks/guarded.hpp"
#include "adapter/hooks/hook_table.hpp"
#include "base/once.hpp"

namespace kpk::adapter {
namespace {

struct JitOptions {
  std::vector<CUjit_option> names;
  std::vector<void*> values;

  /// False if the driver would refuse them.
  bool add(unsigned count, const CUjit_option* more_names, void* const* more_values) {
    if (count > 0 && (more_names == nullptr || more_values == nullptr)) return false;
    names.insert(names.end(), more_names, more_names + count);
    values.insert(values.end(), more_values, more_values + count);
    return true;
  }
};

/// The options that each of the program's links was made with. Thread-safe.
class OpenLinks {
 public:
  static OpenLinks& get() {
    return *make_once([] { return new OpenLinks; });
  }

  void set(CUlinkState link, std::optional<JitOptions> options) {
    const Lock lock(mutex_);
    links_.erase(link);
    if (options) links_.emplace(link, std::move(*options));
  }
  std::optional<JitOptions> find(CUlinkState link) {
    const Lock lock(mutex_);
    return links_.contains(link) ? std::optional(links_.at(link)) : std::nullopt;
  }

 private:
  Mutex mutex_;
  std::map<CUlinkState, JitOptions> links_ KPK_GUARDED_BY(mutex_);
};

/// `read` gives the input's bytes. Whatever kpack cannot compile goes to `by_driver`, which reports the fault.
template <class Read, class ByDriver>
CUresult add_to_link(CUlinkState link, CUjitInputType type, const char* name, unsigned count, CUjit_option* names,
                     void** values, const Read& read, const ByDriver& by_driver) {
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY) return by_driver();
  return guarded([&](Adapter& adapter) {
    std::optional<JitOptions> options = OpenLinks::get().find(link);
    if (!options || !options->add(count, names, values)) return by_driver();
    SharedBytes input;
    std::optional<std::string> cubin =
        adapter.compile_piece([&] { return read_request(input = read(), {options->names, options->values.data()}); });
    if (!cubin) return by_driver();
    return driver().cuLinkAddData(link, CU_JIT_INPUT_CUBIN, cubin->data(), cubin->size(), name, 0, nullptr, nullptr);
  });
}

namespace hook {
// NOLINTBEGIN(readability-identifier-naming)

CUresult cuLinkCreate_v2(unsigned count, CUjit_option* names, void** values, CUlinkState* link) {
  return guarded([&](Adapter& /*adapter*/) {
    JitOptions options;  // Read first, since the driver writes to some of the values.
    const bool is_valid = options.add(count, names, values);
    const CUresult result = pass<cuLinkCreate_v2>(count, names, values, link);
    if (result == CUDA_SUCCESS) OpenLinks::get().set(*link, is_valid ? std::optional(options) : std::nullopt);
    return result;
  });
}

CUresult cuLinkAddData_v2(CUlinkState link, CUjitInputType type, void* data, size_t size, const char* name,
                          unsigned count, CUjit_option* names, void** values) {
  const auto read = [&] { return SharedBytes{{static_cast<const char*>(data), data != nullptr ? size : 0}}; };
  return add_to_link(link, type, name, count, names, values, read,
                     [&] { return pass<cuLinkAddData_v2>(link, type, data, size, name, count, names, values); });
}

CUresult cuLinkAddFile_v2(CUlinkState link, CUjitInputType type, const char* path, unsigned count, CUjit_option* names,
                          void** values) {
  const auto read = [&] { return path != nullptr ? read_image_file(path) : SharedBytes(); };
  return add_to_link(link, type, path, count, names, values, read,
                     [&] { return pass<cuLinkAddFile_v2>(link, type, path, count, names, values); });
}

CUresult cuLinkDestroy(CUlinkState link) {
  return guarded([&](Adapter& /*adapter*/) {
    OpenLinks::get().set(link, std::nullopt);
    return pass<cuLinkDestroy>(link);
  });
}

// NOLINTEND(readability-identifier-naming)
}  // namespace hook
}  // namespace

std::vector<HookEntry> link_hooks() {
#define KPK_ENTRY(symbol, name, since) entry_for<hook::symbol>(#symbol, #name, since),
  return {KPK_LINK_HOOKS(KPK_ENTRY)};
#undef KPK_ENTRY
}

}  // namespace kpk::adapter
