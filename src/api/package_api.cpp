#include "api/boundary.hpp"
#include "api/request.hpp"
#include "arch/arch_list.hpp"
#include "os/files.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"

namespace kpk {
namespace {

kpk_package* open_package(kpk_loader* loader, const SharedBytes& bytes, std::string_view origin) {
  Contents contents = with_context(origin, [&] { return read_package(bytes); });
  return new kpk_package{{}, std::make_shared<Package>(required(loader, "loader")->loader, std::move(contents))};
}

Package& package_of(kpk_package* package) { return *required(package, "package")->package; }

Selection select(Package& package, const kpk_request* request) {
  const kpk_request given = read_request(request);
  const Request wanted = to_request(given, package.usual_profile());
  return package.select(wanted,
                        given.arch != nullptr ? Device{.arch = parse_device(given.arch)} : find_device(given.device));
}

kpk_status get_kernel(kpk_package* package, const char* name, int32_t device, kpk_kernel** kernel, Timeout timeout) {
  return guarded([&] {
    kpk_kernel*& result = output(kernel, "kernel");
    auto found = package_of(package).kernel(Selector::parse(required(name, "name")), device, timeout);
    if (!found) return KPK_NOT_READY;
    std::string signature = demangle(*found->name);
    found->parameter_types = package_of(package).parameter_types(*found, signature);
    result = new kpk_kernel{{}, package->package, std::move(*found), std::move(signature)};
    return KPK_OK;
  });
}

}  // namespace
}  // namespace kpk

using namespace kpk;

kpk_status kpk_package_open(kpk_loader* loader, const char* path, kpk_package** package) {
  return guarded([&] {
    kpk_package*& result = output(package, "package");
    required(path, "path");
    result = open_package(loader, map_file(path), path);
  });
}

kpk_status kpk_package_open_memory(kpk_loader* loader, const void* bytes, size_t size, kpk_package** package) {
  return guarded([&] {
    kpk_package*& result = output(package, "package");
    const std::string_view view(static_cast<const char*>(required(bytes, "bytes")), size);
    result = open_package(loader, {view, nullptr}, "the package in memory");
  });
}

kpk_status kpk_package_open_code(kpk_loader* loader, const void* bytes, size_t size, const char* name,
                                 kpk_package** package) {
  return guarded([&] {
    kpk_package*& result = output(package, "package");
    const std::shared_ptr<Loader>& own = required(loader, "loader")->loader;
    const SharedBytes code = SharedBytes::own({static_cast<const char*>(required(bytes, "bytes")), size});
    const std::string label = name != nullptr && *name != '\0' ? name : "memory";
    Contents contents{with_context(printable(label), [&] { return import_file(code, label).modules; })};
    make_names_unique(contents.modules);
    for (Module& module : contents.modules)
      index_module(module, [&](const Image& image) { return own->plan_for(image); });
    result = new kpk_package{{}, std::make_shared<Package>(own, std::move(contents))};
  });
}

void kpk_package_retain(kpk_package* package) { retain(package); }

void kpk_package_release(kpk_package* package) { release(package); }

size_t kpk_package_get_kernel_count(kpk_package* package) {
  return package != nullptr ? package->package->kernels().all().size() : 0;
}

kpk_status kpk_package_get_kernel_name(kpk_package* package, size_t index, const char** name,
                                       const char** module_name) {
  return guarded([&] {
    const std::vector<SymbolRef>& all = package_of(package).kernels().all();
    if (index >= all.size()) fail(ErrorKind::kInvalidArgument, "there is no kernel ", index, " among ", all.size());
    if (name != nullptr) *name = all[index].name->c_str();
    if (module_name != nullptr) *module_name = package->package->contents().modules[all[index].module].name.c_str();
  });
}

kpk_status kpk_package_estimate(kpk_package* package, const kpk_request* request, kpk_estimate* estimate) {
  return guarded([&] {
    Package& open = package_of(package);
    write_sized(estimate, open.estimate(select(open, request)), "estimate");
  });
}

kpk_status kpk_package_warm_up(kpk_package* package, const kpk_request* request, kpk_progress_callback callback,
                               void* user_data, kpk_warmup** warmup) {
  return guarded([&] {
    kpk_warmup*& result = output(warmup, "warmup");

    Package& open = package_of(package);
    result =
        new kpk_warmup{{}, package->package, open.warm_up(select(open, request), listener_for(callback, user_data))};
  });
}

kpk_status kpk_package_load(kpk_package* package, const kpk_request* request) {
  return guarded([&] {
    const kpk_request given = read_request(request);
    if (given.arch != nullptr)
      fail(ErrorKind::kInvalidArgument, "loading needs a real device; leave request->arch NULL");
    package_of(package).load(to_request(given, package_of(package).usual_profile()), given.device);
  });
}

kpk_status kpk_package_get_kernel(kpk_package* package, const char* name, int32_t device, kpk_kernel** kernel) {
  return get_kernel(package, name, device, kernel, Timeout::forever());
}

kpk_status kpk_package_try_get_kernel(kpk_package* package, const char* name, int32_t device, kpk_kernel** kernel) {
  return get_kernel(package, name, device, kernel, Timeout::none());
}

kpk_status kpk_package_wait_for_kernel(kpk_package* package, const char* name, int32_t device, int64_t timeout_ms,
                                       kpk_kernel** kernel) {
  return get_kernel(package, name, device, kernel, Timeout::until(deadline_after(timeout_ms)));
}

kpk_status kpk_package_get_variable(kpk_package* package, const char* name, int32_t device, void** address,
                                    size_t* size) {
  return guarded([&] {
    void*& result = output(address, "address");
    const Variable variable = package_of(package).variable(Selector::parse(required(name, "name")), device);
    result = std::bit_cast<void*>(variable.address);
    if (size != nullptr) *size = variable.size;
  });
}
