#include "select/compiler_choice.hpp"

#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"
#include "compiler/driver_compiler.hpp"
#include "compiler/ptxas_options.hpp"
#include "os/conventions.hpp"

namespace kpk {
namespace {

using Reason = std::optional<std::string>;

Reason why_not_isa(const Image& image, std::string_view reader, uint32_t toolkit) {
  if (image.version <= newest_isa(toolkit)) return std::nullopt;
  return cat("PTX ", format_version(image.version), " is too new for ", reader, ' ', format_version(toolkit));
}

Reason why_not_toolkit(std::string_view name, uint32_t toolkit, const Image& image, const Device& device) {
  const std::string who = cat(name, ' ', format_version(toolkit));
  const Arch target = compile_target(image.arch, device.arch);
  if (!toolkit_targets(toolkit, target)) return cat(who, " cannot target ", target.sm_name());
  if (auto reason = why_not_isa(image, name, toolkit)) return reason;
  if (!driver_loads(toolkit, device))
    return cat("the driver for CUDA ", format_version(device.driver_version), " cannot load what ", who, " makes");
  try {
    translate_ptxas_options(image.options);
  } catch (const Error& error) {
    return cat("it ", error.what());
  }
  return std::nullopt;
}

Reason why_not_linked(const Image& image, const Device& device, const Rules& rules) {
  if (rules.nvptx == 0) return kCanLinkCompiler ? "this kpack was built without nvPTXCompiler" : "none is built in";
  return why_not_toolkit("nvPTXCompiler", rules.nvptx, image, device);
}

bool suits(const PtxasProgram& program, const Image& image, const Device& device) {
  return !why_not_toolkit("ptxas", program.toolkit(), image, device);
}

/// The newest that is no newer than the driver, or else the nearest above it.
const PtxasProgram* nearest_to_driver(const PtxasSearch::Programs& programs, const Image& image, const Device& device) {
  const PtxasProgram* nearest = nullptr;
  for (const PtxasProgram& program : programs) {
    if (!suits(program, image, device)) continue;
    nearest = &program;
    if (device.driver_version == 0 || program.toolkit() <= device.driver_version) break;
  }
  return nearest;
}

bool may_take_any(const Rules& rules) { return rules.ptxas && !rules.compiler && rules.ptxas->named() == nullptr; }

}  // namespace

const Compiler* find_compiler(const Image& image, const Device& device, const Rules& rules) {
  if (rules.compiler == CompilerKind::kDriver) return nullptr;
  const PtxasProgram* const named = rules.ptxas ? rules.ptxas->named() : nullptr;
  if (named != nullptr && suits(*named, image, device)) return named;
  if (!why_not_linked(image, device, rules)) return &nvptx_compiler();
  // Whoever builds kpack without a compiler wants the driver's.
  if (!rules.ptxas || (rules.nvptx == 0 && kCanLinkCompiler)) return nullptr;
  if (const PtxasProgram* const installed = nearest_to_driver(rules.ptxas->installed(), image, device))
    return installed;
  const bool has_driver = device.ordinal >= 0 && !why_not_driver_compiler(image, device, rules);
  if (has_driver) return nullptr;
  for (const PtxasProgram& program : rules.ptxas->in_reserve()) {
    if (suits(program, image, device)) return &program;
  }
  return may_take_any(rules) ? nearest_to_driver(rules.ptxas->of_seeds(), image, device) : nullptr;
}

std::string cure_for_new_ptx(const Image& image, const Device& device, const Rules& rules) {
  const bool is_for_driver = device.driver_version != 0 && image.version > newest_isa(device.driver_version);
  const bool is_for_linked = rules.nvptx != 0 && image.version > newest_isa(rules.nvptx);
  if (!image.is_ptx() || (!is_for_driver && !is_for_linked)) return "";
  const uint32_t toolkit = toolkit_of_isa(image.version);
  if (!driver_loads(toolkit, device)) {
    return cat("upgrade the driver to one for CUDA ", toolkit / 100, ", or install NVIDIA's cuda-compat-",
               toolkit / 100, '-', toolkit % 100, " package");
  }
  if (rules.ptxas && rules.ptxas->is_off()) return "unset KPACK_PTXAS";
  return cat("pip install --no-deps --upgrade \"nvidia-cuda-nvcc", toolkit < 1300 ? "-cu12" : "",
             ">=", format_version(toolkit), ",<", toolkit / 100 + 1, '"');
}

Reason why_not_nvptx(const Image& image, const Device& device, const Rules& rules) {
  if (rules.compiler == CompilerKind::kDriver) return "KPACK_COMPILER=driver";
  if (find_compiler(image, device, rules) != nullptr) return std::nullopt;
  if (!kCanLinkCompiler) return "no ptxas that suits was found (pip install nvidia-cuda-nvcc, or set KPACK_PTXAS)";
  return why_not_linked(image, device, rules);
}

Reason why_not_driver_compiler(const Image& image, const Device& device, const Rules& rules) {
  if (rules.compiler == CompilerKind::kNvptx) return "KPACK_COMPILER=nvptx";
  return device.driver_version == 0 ? std::nullopt : why_not_isa(image, "the driver for CUDA", device.driver_version);
}

std::string explain_ptxas(const Image& image, const Device& device, const Rules& rules) {
  const Compiler* const compiler = find_compiler(image, device, rules);
  if (compiler == nullptr || compiler->facts().is_built_in) return "";
  std::string reason = why_not_linked(image, device, rules).value_or("");
  if (rules.nvptx != 0 && image.version > newest_isa(rules.nvptx))
    reason = cat("it is PTX ", format_version(image.version), " and the built-in compiler ends at ",
                 format_version(newest_isa(rules.nvptx)));
  if (compiler == rules.ptxas->named()) reason = "KPACK_PTXAS names it";
  return cat(compiler->identity(), compiler->facts().is_installed ? "" : " by way of its seed", ", since ", reason);
}

std::vector<const Compiler*> find_equivalents(const Compiler& chosen, const Device& device, const Rules& rules) {
  std::vector<const Compiler*> others;
  const CompilerFacts facts = chosen.facts();
  if (rules.nvptx == 0 && facts.twin != nullptr) others.push_back(facts.twin);
  if (!may_take_any(rules)) return others;
  for (const PtxasProgram& maker : rules.ptxas->of_seeds()) {
    if (driver_loads(maker.toolkit(), device) && maker.identity() != chosen.identity()) others.push_back(&maker);
  }
  // The driver compiled for this GPU before the program was installed, and its entries are still good.
  if (device.ordinal >= 0 && facts.place == CompilerFacts::Place::kProgram) others.push_back(&driver_compiler());
  return others;
}

const PtxasProgram* in_place_of_linked(const Rules& rules) {
  if (kCanLinkCompiler || !rules.ptxas) return nullptr;
  const PtxasProgram* const named = rules.ptxas->named();
  return named != nullptr || rules.ptxas->installed().empty() ? named : &rules.ptxas->installed().front();
}

const Compiler& own_compiler(const Rules& rules) {
  const PtxasProgram* const program = in_place_of_linked(rules);
  return program != nullptr ? *program : nvptx_compiler();
}

}  // namespace kpk
