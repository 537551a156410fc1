#include "compiler/ptxas_common.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace kpk {
namespace {

std::string_view line_of(std::string_view text, uint64_t number) {
  for (; number > 1 && contains(text, "\n"); --number) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

}  // namespace

uint32_t toolkit_of(std::string_view version) {
  const std::vector<std::string_view> parts = split(version, ".");
  if (parts.size() < 2) return 0;
  return static_cast<uint32_t>(parse_number(parts[0]).value_or(0) * 100 + parse_number(parts[1]).value_or(0));
}

std::vector<std::string> ptxas_arguments(const CompileInput& input, uint32_t toolkit) {
  constexpr uint32_t kFirstWithSplitCompile = 1209;
  std::vector<std::string> arguments = input.options.ptxas;
  arguments.push_back("--gpu-name=" + input.options.target.sm_name());
  if (input.threads > 1 && toolkit >= kFirstWithSplitCompile)
    arguments.push_back(cat("--split-compile=", input.threads));
  return arguments;
}

std::string describe_compiler_log(std::string_view log, std::string_view text) {
  constexpr size_t kMostLines = 12;
  constexpr std::string_view kBeforeNumber = ", line ";
  std::string out;
  const std::vector<std::string_view> lines = split(log, "\r\n");
  for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i) {
    std::string_view line = lines[i];
    std::optional<uint64_t> number;
    // "ptxas FILE, line 4; error : ..."
    if (const size_t at = line.find(kBeforeNumber); at < line.find(';') && contains(line, ";")) {
      line.remove_prefix(at + kBeforeNumber.size());
      number = parse_number(line.substr(0, line.find(';')));
      line.remove_prefix(line.find(';') + 1);
    }
    consume_prefix(line, "ptxas");
    out += cat("\n  ", printable(join(split(line, " "), " "), 400));
    if (number) out += cat("\n    in: ", printable(line_of(text, *number), 200));
  }
  return out;
}

bool shows_lack_of_memory(std::string_view log) {
  return contains(log, "Memory allocation failure") ||
         trim(describe_compiler_log(log, "")) == "fatal : Ptx assembly aborted due to errors";
}

}  // namespace kpk
