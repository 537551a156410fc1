#include "compiler/ptxas_options.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.hpp"
#include "package/link_set.hpp"

namespace kpk {
namespace {

enum class Form { kFlag, kValue };
enum class Effect { kCode, kNone };

struct Option {
  std::string_view name;
  std::string_view short_name;
  Form form = Form::kFlag;
  Effect effect = Effect::kCode;
};

constexpr auto kOptions = std::to_array<Option>({
    {"--Ofast-compile", "-Ofc", Form::kValue},
    {"--allow-expensive-optimizations", "-allow-expensive-optimizations", Form::kValue},
    {"--compiler-annotations", "-annotate"},
    {"--def-load-cache", "-dlcm", Form::kValue},
    {"--def-store-cache", "-dscm", Form::kValue},
    {"--device-debug", "-g"},
    {"--device-function-maxrregcount", "-func-maxrregcount", Form::kValue},
    {"--device-stack-protector", "-device-stack-protector", Form::kValue},
    {"--disable-optimizer-constants", "-disable-optimizer-consts"},
    {"--dont-merge-basicblocks", "-no-bb-merge"},
    {"--fmad", "-fmad", Form::kValue},
    {"--force-load-cache", "-flcm", Form::kValue},
    {"--force-store-cache", "-fscm", Form::kValue},
    {"--g-tensor-memory-access-check", "-g-tmem-access-check"},
    {"--generate-line-info", "-lineinfo"},
    {"--gno-tensor-memory-access-check", "-gno-tmem-access-check"},
    {"--legacy-bar-warp-wide-behavior", "-legacy-bar-warp-wide-behavior"},
    {"--make-errors-visible-at-exit", "-make-errors-visible-at-exit"},
    {"--maxntid", "-maxntid", Form::kValue},
    {"--maxrregcount", "-maxrregcount", Form::kValue},
    {"--minnctapersm", "-minnctapersm", Form::kValue},
    {"--opt-level", "-O", Form::kValue},
    {"--optimize-float-atomics", "-opt-fp-atomics"},
    {"--override-directive-values", "-override-directive-values"},
    {"--position-independent-code", "-pic", Form::kValue},
    {"--preserve-relocs", "-preserve-relocs"},
    {"--register-usage-level", "-regUsageLevel", Form::kValue},
    {"--return-at-end", "-ret-end"},
    {"--sanitize", "-sanitize", Form::kValue},
    {"--sp-bounds-check", "-sp-bounds-check"},
    {"--suppress-debug-info", "-suppress-debug-info"},
    {"-uumn", "-uumn"},  // NVIDIA's own libraries have it, and no document does.
    {"--disable-warnings", "-w", Form::kFlag, Effect::kNone},
    {"--machine=64", "-m64", Form::kFlag, Effect::kNone},
    {"--split-compile", "-split-compile", Form::kValue, Effect::kNone},
    {"--suppress-async-bulk-multicast-advisory-warning", "-suppress-async-bulk-multicast-advisory-warning", Form::kFlag,
     Effect::kNone},
    {"--suppress-double-demote-warning", "-suppress-double-demote-warning", Form::kFlag, Effect::kNone},
    {"--suppress-sparse-mma-advisory-info", "-suppress-sparse-mma-advisory-info", Form::kFlag, Effect::kNone},
    {"--suppress-stack-size-warning", "-suppress-stack-size-warning", Form::kFlag, Effect::kNone},
    {"--verbose", "-v", Form::kFlag, Effect::kNone},
    {"--warn-on-double-precision-use", "-warn-double-usage", Form::kFlag, Effect::kNone},
    {"--warn-on-local-memory-usage", "-warn-lmem-usage", Form::kFlag, Effect::kNone},
    {"--warn-on-spills", "-warn-spills", Form::kFlag, Effect::kNone},
    {"--warning-as-error", "-Werror", Form::kFlag, Effect::kNone},
});

const Option* find_option(std::string_view name) {
  const auto found = std::ranges::find_if(
      kOptions, [&](const Option& option) { return option.name == name || option.short_name == name; });
  return found == kOptions.end() ? nullptr : &*found;
}

}  // namespace

std::vector<std::string> translate_ptxas_options(std::string_view recorded) {
  std::map<std::string_view, std::string> chosen;  // The last of a name wins, as in ptxas.
  const std::vector<std::string_view> tokens = split(recorded, " \t\r\n");
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i];
    const bool is_level = token.size() == 3 && token.starts_with("-O") && is_digit(token[2]);
    const size_t name_size = is_level ? 2 : std::min(token.find('='), token.size());
    const Option* const whole = find_option(token);
    const Option* const option = whole != nullptr ? whole : find_option(token.substr(0, name_size));
    std::string_view value =
        whole != nullptr ? "" : token.substr(is_level ? name_size : std::min(name_size + 1, token.size()));
    if (whole != nullptr && whole->form == Form::kValue && i + 1 < tokens.size()) value = tokens[++i];

    const bool plain_value = std::ranges::all_of(value, [](char c) { return is_word_char(c) || c == ','; });
    if (option == nullptr || !plain_value || value.empty() != (option->form == Form::kFlag)) {
      fail(ErrorKind::kCompile, "needs the ptxas option '", printable(token), "', which kpack does not support");
    }
    if (option->effect == Effect::kCode) chosen[option->name] = cat(option->name, value.empty() ? "" : "=", value);
  }
  std::vector<std::string> options;
  options.reserve(chosen.size());
  for (auto& entry : chosen) options.push_back(std::move(entry.second));
  return options;
}

std::vector<std::string> translate_piece_options(std::string_view recorded) {
  std::vector<std::string> options = translate_ptxas_options(replace_all(recorded, kRelocatableOption, ""));
  options.emplace_back(kRelocatableOption);
  return options;
}

}  // namespace kpk
