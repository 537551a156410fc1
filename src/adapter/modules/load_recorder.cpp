#include "adapter/modules/load_recorder.hpp"

#include <algorithm>

#include "adapter/modules/process_environment.hpp"
#include "os/files.hpp"

namespace kpk::adapter {

LoadRecorder::LoadRecorder(Loader& loader)
    : loader_(loader),
      recording_(loader.recorder().is_on() ? recording_beside(loader.settings().record) : "",
                 RecordingWriter::WhenFull::kWarn, loader.log()) {}

void LoadRecorder::add_module(const std::string& name, const Module& module, RecordedModule::Need need) {
  if (!loader_.recorder().is_on()) return;
  recording_.add({Record::Kind::kModule, encode_recorded_module({{name, module.images}, need})});
}

void LoadRecorder::add_load(const std::string& name, const Library* library, const LoadRequest& request, Api api,
                            const LoadOptions& options) {
  using enum RecordedModule::Need;
  if (!loader_.recorder().is_on()) return;
  if (library != nullptr) recording_.add({Record::Kind::kLibraryPath, real_path(library->path())});
  const std::vector<Image>& images = request.module.images;
  const auto ptx = std::ranges::find_if(images, &Image::is_ptx);
  if (!request.reason.empty()) add_module(name, request.module, kDriver);
  if (!request.reason.empty() || request.is_piece || ptx == images.end()) return;

  const bool is_whole = would_serve_whole(request, *ptx, api, loader_.settings(), process_environment());
  const RecordedModule::Need in_units = options.has_error_log() ? kAllUnits : kNamedKernels;
  if (library == nullptr || request.has_compiler_options || (!is_whole && in_units == kAllUnits)) {
    add_module(name, request.module, is_whole ? kWhole : in_units);
  } else if (is_whole) {
    // A kernel's name finds the module again after a rebuild has moved it.
    const ptx::Plan plan = loader_.plan_for(*ptx);
    const auto unit = std::ranges::find_if(plan.units, [](const ptx::Unit& each) { return !each.kernels.empty(); });
    if (unit != plan.units.end()) loader_.recorder().add({.name = unit->kernels[0], .module = name, .is_whole = true});
  }
}

}  // namespace kpk::adapter
