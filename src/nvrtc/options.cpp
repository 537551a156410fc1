#include "nvrtc/options.hpp"

#include <algorithm>
#include <array>

#include "arch/catalogue.hpp"
#include "base/error.hpp"
#include "compiler/ptxas_options.hpp"

namespace kpk::nvrtc {
namespace {

enum class Meaning { kOther, kInclude, kArch, kDebug, kLines, kRdc, kDeviceC, kOtherIr, kRegisters, kFmad, kPtxas };

struct Known {
  std::string_view name;
  std::string_view short_name;
  bool has_value = false;
  Meaning meaning = Meaning::kOther;
};

constexpr auto kKnown = std::to_array<Known>({
    {"--include-path", "-I", true, Meaning::kInclude},
    {"--gpu-architecture", "-arch", true, Meaning::kArch},
    {"--device-debug", "-G", false, Meaning::kDebug},
    {"--generate-line-info", "-lineinfo", false, Meaning::kLines},
    {"--relocatable-device-code", "-rdc", true, Meaning::kRdc},
    {"--device-c", "-dc", false, Meaning::kDeviceC},
    {"--dlink-time-opt", "-dlto", false, Meaning::kOtherIr},
    {"--optix-ir", "-optix-ir", false, Meaning::kOtherIr},
    {"--maxrregcount", "-maxrregcount", true, Meaning::kRegisters},
    {"--fmad", "-fmad", true, Meaning::kFmad},
    {"--ptxas-options", "-Xptxas", true, Meaning::kPtxas},
    {"--define-macro", "-D", true},
    {"--undefine-macro", "-U", true},
    {"--pre-include", "-include", true},
    {"--std", "-std", true},
    {"--ftz", "-ftz", true},
    {"--prec-sqrt", "-prec-sqrt", true},
    {"--prec-div", "-prec-div", true},
    {"--dopt", "-dopt", true},
    {"--Ofast-compile", "-Ofc", true},
    {"--split-compile", "-split-compile", true},
    {"--jump-table-density", "-jtd", true},
    {"--frandom-seed", "-frandom-seed", true},
    {"--modify-stack-limit", "-modify-stack-limit", true},
    {"--builtin-move-forward", "-builtin-move-forward", true},
    {"--builtin-initializer-list", "-builtin-initializer-list", true},
    {"--device-stack-protector", "-device-stack-protector", true},
    {"--optimization-info", "-opt-info", true},
    {"--brief-diagnostics", "-brief-diag", true},
    {"--diag-error", "-diag-error", true},
    {"--diag-suppress", "-diag-suppress", true},
    {"--diag-warn", "-diag-warn", true},
    {"--use_fast_math", "-use_fast_math"},
    {"--device-w", "-dw"},
    {"--extensible-whole-program", "-ewp"},
    {"--extra-device-vectorization", "-extra-device-vectorization"},
    {"--gen-opt-lto", "-gen-opt-lto"},
    {"--no-source-include", "-no-source-include"},
    {"--disable-warnings", "-w"},
    {"--restrict", "-restrict"},
    {"--device-as-default-execution-space", "-default-device"},
    {"--device-int128", "-device-int128"},
    {"--device-float128", "-device-float128"},
    {"--display-error-number", "-err-no"},
    {"--no-display-error-number", "-no-err-no"},
    {"--minimal", "-minimal"},
    {"--fdevice-syntax-only", "-fdevice-syntax-only"},
    {"--no-cache", "-no-cache"},
});

/// Null for an unknown option. Otherwise `start` is where its value begins, if that is in the same string.
const Known* find_known(std::string_view option, size_t& start) {
  const size_t end = std::min(option.find_first_of("= "), option.size());
  for (const Known& known : kKnown) {
    const bool is_letter = known.has_value && known.short_name.size() == 2;  // As in -DNAME.
    if (option.substr(0, end) == known.name || option.substr(0, end) == known.short_name) {
      start = std::min(end + 1, option.size());
      return known.has_value || end == option.size() ? &known : nullptr;
    }
    if (is_letter && option.starts_with(known.short_name)) {
      start = known.short_name.size();
      return &known;
    }
  }
  return nullptr;
}

bool is_safe_for_ptxas(std::string_view options) {
  try {
    translate_ptxas_options(options);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// False if kpack cannot vouch for the value.
bool take(Meaning meaning, Options::Value place, std::string_view value, Options& options) {
  switch (meaning) {
    case Meaning::kInclude:
      options.includes.push_back(place);
      break;
    case Meaning::kArch:
      options.arch_value = place;
      options.wants_cubin = value.starts_with("sm_");
      options.arch = options.wants_cubin || value.starts_with("compute_") ? parse_arch(value) : std::nullopt;
      return options.arch.has_value();
    case Meaning::kDebug:
    case Meaning::kLines:
      options.has_debug_info = true;
      options.ptxas +=
          meaning == Meaning::kDebug ? " -g --dont-merge-basicblocks --return-at-end" : " --generate-line-info";
      break;
    case Meaning::kRdc:
    case Meaning::kDeviceC:
      options.is_relocatable = value != "false";
      break;
    case Meaning::kOtherIr:
      options.wants_other_ir = true;
      break;
    case Meaning::kRegisters:
    case Meaning::kFmad:
      options.ptxas += cat(meaning == Meaning::kFmad ? " --fmad=" : " --maxrregcount=", value);
      break;
    case Meaning::kPtxas:
      options.ptxas += cat(' ', replace_all(value, ",", " "));
      return is_safe_for_ptxas(replace_all(value, ",", " "));
    case Meaning::kOther:
      break;
  }
  return true;
}

void set_arch(Call& call, Options::Value place, const std::string& name) {
  call.options[place.option].replace(place.start, std::string::npos, name);
}

}  // namespace

Options read_options(const Call& call) {
  Options options;
  for (size_t i = 0; i < call.options.size(); ++i) {
    const std::string& option = call.options[i];
    size_t start = 0;
    const Known* const known = find_known(option, start);
    const bool is_value_next = known != nullptr && known->has_value && start == option.size() &&
                               option.find_first_of("= ") == std::string::npos && i + 1 < call.options.size();
    const Options::Value place = is_value_next ? Options::Value{++i, 0} : Options::Value{i, start};
    const std::string_view value = std::string_view(call.options[place.option]).substr(place.start);
    const bool is_served = known != nullptr && take(known->meaning, place, value, options);
    if (!is_served && options.unknown.empty()) options.unknown = cat('\'', option, '\'');
  }
  return options;
}

Call for_gpu(Call call, uint32_t gpu) {
  constexpr uint32_t kFirstWithSuffix = 90;
  const Options options = read_options(call);
  call.gpu = gpu;
  if (!options.arch) return call;
  const Arch arch{gpu, gpu >= kFirstWithSuffix ? options.arch->suffix : Arch::Suffix::kNone};
  set_arch(call, *options.arch_value, options.wants_cubin ? arch.sm_name() : arch.compute_name());
  return call;
}

std::optional<Call> for_older_library(const Call& call) {
  const Options options = read_options(call);
  // No older PTX has the features that a suffix asks for.
  if (!options.arch || options.arch->suffix != Arch::Suffix::kNone || options.wants_other_ir) return std::nullopt;
  if (first_toolkit(*options.arch).value_or(0) <= call.toolkit) return std::nullopt;
  std::optional<Call> older;
  for (const ArchFacts& facts : known_archs()) {
    if (facts.number > options.arch->number || facts.stands_alone || !toolkit_targets(call.toolkit, {facts.number}))
      continue;
    older = call;
    set_arch(*older, *options.arch_value, Arch{facts.number}.compute_name());
  }
  return older;
}

}  // namespace kpk::nvrtc
