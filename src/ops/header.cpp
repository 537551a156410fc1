#include "ops/header.hpp"

#include <algorithm>
#include <set>

#include "binary/coff_object.hpp"
#include "ops/input.hpp"
#include "ops/parameter_names.hpp"
#include "package/name_index.hpp"
#include "package/spelling.hpp"
#include "ptx/cursor.hpp"

namespace kpk::ops {
namespace {

constexpr std::string_view kHeaderMark = "// Made by `kpack header`.";

/// The launchers' namespaces would hide the user's own of the same names.
std::string from_global_scope(std::string_view type) {
  std::string out;
  for (size_t at = 0; at < type.size(); ++at) {
    const bool starts_name = is_word_char(type[at]) && !is_digit(type[at]) &&
                             (at == 0 || (!is_word_char(type[at - 1]) && type[at - 1] != ':'));
    if (starts_name && !is_built_in(type.substr(at, ptx::word_end(type, at) - at))) out += "::";
    out += type[at];
  }
  return out;
}

class HeaderWriter {
 public:
  explicit HeaderWriter(const HeaderOptions& options) : options_(options), names_(options.sources, options.folders) {}

  void add(const std::string& mangled, const std::string& module) {
    const std::string demangled = demangle(mangled);
    std::string full = replace_all(demangled, "(anonymous namespace)::", "");
    if (full.starts_with("void ")) full.erase(0, 5);
    const NameParts parts = parts_of(full);
    const std::vector<std::string_view> scopes = split(parts.template_name, ":");
    // The C++ name of another module's kernel, which is the same code unless one of them is private to its file.
    const bool is_private = mangled.starts_with("_ZL") || contains(demangled, "(anonymous namespace)");
    if (const auto [known, is_new] = launchers_.try_emplace(full); !is_new) {
      if (!is_private && !private_.contains(full)) return;
      known->second = left_out(full, "several modules have a kernel of this name");
      handles_[std::string(parts.qualified)] = no_handle(parts.qualified);
      return;
    }
    if (is_private) private_.insert(full);

    std::vector<std::string> heads;
    std::vector<std::string> conditions;
    const bool has_name = !scopes.empty() && std::ranges::all_of(scopes, is_identifier) && !full.starts_with("_Z");
    if (!has_name || !describe_instance(parts.qualified.substr(parts.template_name.size()), heads, conditions)) {
      launchers_[full] = left_out(full, "this header cannot spell it");
      return;
    }
    const std::vector<std::string> types = items_in(std::string_view(full).substr(parts.qualified.size()));
    const bool is_typed =
        full.ends_with(')') && std::ranges::all_of(types, [&](const std::string& type) { return can_spell(type); });
    std::string parameters = is_typed ? "" : ", Arguments... arguments";
    std::string arguments = is_typed ? "" : ", arguments...";
    const std::vector<std::string> names =
        parameter_names(std::string(scopes.back()), is_typed ? std::ssize(types) : -1);
    for (size_t i = 0; is_typed && i < types.size(); ++i) {
      parameters += cat(", ::kpack::Type<", from_global_scope(types[i]), "> ", names[i]);
      arguments += ", " + names[i];
    }
    has_variables_name_ = has_variables_name_ || scopes[0] == "variables";
    has_handles_name_ = has_handles_name_ || scopes[0] == "handles";
    if (!conditions.empty()) heads.push_back(cat("std::enable_if_t<", join(conditions, " && "), ", int> = 0"));
    const std::string scope = join(std::span(scopes).first(scopes.size() - 1), "::");
    const std::string static_launcher = cat("  static ::kpack::Launcher launcher(::", options_.name, "::package, \"",
                                            literal(Selector{mangled, module}.text()), "\");\n");
    const auto [handle, is_only] = handles_.try_emplace(
        std::string(parts.qualified),
        cat("namespace handles", scope.empty() ? "" : "::", scope, " {\n",
            heads.empty() ? "" : cat("template <", join(heads, ", "), ">\n"), "inline const ::kpack::Kernel& ",
            scopes.back(), "(int device = ::kpack::kCurrentDevice) {\n", static_launcher,
            "  return launcher.kernel(device);\n}\n}\n"));
    if (!is_only) handle->second = no_handle(parts.qualified);
    if (!is_typed) heads.emplace_back("class... Arguments");

    launchers_[full] =
        cat("/// ", printable(full), is_typed || names.empty() ? "" : cat(", which takes ", join(names, ", ")),
            is_typed ? "" : ". Its types are not known here, so they are checked at the launch.", '\n',
            scope.empty() ? "" : cat("namespace ", scope, " {\n"),
            heads.empty() ? "" : cat("template <", join(heads, ", "), ">\n"), "inline void ", scopes.back(),
            "(const ::kpack::LaunchConfig& config", parameters, ") {\n", static_launcher, "  launcher(config",
            arguments, ");\n}\n", scope.empty() ? "" : "}\n");
  }

  void add_variable(const std::string& mangled, const std::string& module) {
    const std::string full = replace_all(demangle(mangled), "(anonymous namespace)::", "");
    const std::vector<std::string_view> scopes = split(full, ":");
    // The compiler's own names, and those that it gives to what libraries keep for themselves, start with _ or $.
    const auto is_users = [](std::string_view word) {
      return is_identifier(word) && is_letter(word[0]) && !contains(word, "$");
    };
    if (scopes.empty() || !std::ranges::all_of(scopes, is_users)) return;
    const std::string scope = join(std::span(scopes).first(scopes.size() - 1), "::");
    const auto [accessor, is_new] = accessors_.try_emplace(
        full, cat("namespace variables", scope.empty() ? "" : "::", scope, " {\ninline ::kpack::Variable ",
                  scopes.back(), "(int device = ::kpack::kCurrentDevice) {\n  return ::", options_.name,
                  "::package().variable(\"", literal(Selector{mangled, module}.text()), "\", device);\n}\n}\n"));
    if (!is_new)
      accessor->second = cat("// No accessor for ", full, ": several modules have a variable of this name.\n");
  }

  std::string text() const {
    std::string out = cat(kHeaderMark, "\n#pragma once\n\n#include <kpack/launcher.hpp>\n#include <type_traits>\n");
    for (const std::string& header : cuda_headers_) out += cat("#include <", header, ">\n");
    for (const std::string& header : options_.includes) out += cat("#include \"", header, "\"\n");
    out +=
        cat("\nnamespace ", options_.name,
            " {\n\n/// What the launchers use. It is opened at the first call.\nconst ::kpack::Package& package();\n",
            "/// Opens it now, with this loader. Throws if it is open already.\nconst ::kpack::Package& open(const "
            "::kpack::Loader& loader);\n");
    for (const auto& launcher : launchers_) out += '\n' + launcher.second;
    for (const auto& handle : handles_) out += has_handles_name_ ? "" : '\n' + handle.second;
    for (const auto& [name, accessor] : accessors_) {
      // One module's variable may have the name of another's namespace.
      const auto inner = accessors_.lower_bound(name + "::");
      if (!has_variables_name_ && (inner == accessors_.end() || !inner->first.starts_with(name + "::")))
        out += '\n' + accessor;
    }
    return cat(out, "\n}  // namespace ", options_.name, '\n');
  }

 private:
  /// A parameter is numbered if its name is not known, or is one that the launcher needs for itself.
  std::vector<std::string> parameter_names(const std::string& kernel, std::ptrdiff_t count) const {
    std::vector<std::string> names = names_.of(kernel, count);
    const auto is_numbered = [](const std::string& name) {
      return name.size() > 1 && (name[0] == 'T' || name.starts_with("argument")) && is_digit(name.back());
    };
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i] == "config" || names[i] == "launcher") names[i] += '_';
      if (names[i].empty() || is_numbered(names[i]) || std::ranges::count(names, names[i]) > 1)
        names[i] = cat("argument", i + 1);
    }
    return names;
  }

  static std::string left_out(std::string_view name, std::string_view why) {
    return cat("// No launcher for ", printable(name, 200), ": ", why, ".\n");
  }

  static std::string no_handle(std::string_view name) {
    return cat("// No handle for ", printable(name, 200),
               ": several kernels have this name. Use package().kernel().\n");
  }

  static std::string literal(std::string_view text) {
    return replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
  }

  /// Whether C++ knows the type here: it is built in, CUDA's, or taken to be in the user's headers.
  bool can_spell(const std::string& type) {
    if (!std::ranges::all_of(type, [](char c) { return is_word_char(c) || contains(" *:<>,-[]()", {&c, 1}); }))
      return false;
    for (const std::string_view word : split(type, " *:<>,-[]()")) {
      if (is_built_in(word) || is_digit(word[0])) continue;
      const std::string_view element =
          word.substr(word.starts_with('u') ? 1 : 0, word.size() - (word.starts_with('u') ? 2 : 1));
      if (word.starts_with("__half") || word.starts_with("__nv_bfloat16") || word.starts_with("__nv_fp8")) {
        cuda_headers_.insert(word.starts_with("__half") ? "cuda_fp16.h"
                                                        : cat("cuda_", contains(word, "fp8") ? "fp8" : "bf16", ".h"));
      } else if (word == "dim3" || (is_digit(word.back()) && is_built_in(element))) {
        cuda_headers_.insert("vector_types.h");
      } else if (options_.includes.empty()) {
        return false;
      }
    }
    return true;
  }

  /// Each instance is an overload that is enabled for its own template arguments alone.
  bool describe_instance(std::string_view arguments, std::vector<std::string>& heads,
                         std::vector<std::string>& conditions) {
    for (const std::string& argument : items_in(arguments)) {
      const std::string name = cat('T', heads.size() + 1);
      // An enumerator is written as a cast of its number.
      const std::string value = argument.starts_with('(') ? argument.substr(argument.rfind(')') + 1) : argument;
      const bool is_value =
          value == "true" || value == "false" || (!value.empty() && (is_digit(value[0]) || value[0] == '-'));
      if (!is_value && !can_spell(argument)) return false;
      heads.push_back(cat(is_value ? "auto " : "class ", name));
      conditions.push_back(is_value ? cat("static_cast<long long>(", name, ") == static_cast<long long>(", value, ')')
                                    : cat("std::is_same_v<", name, ", ", from_global_scope(argument), '>'));
    }
    return true;
  }

  const HeaderOptions& options_;
  const ParameterNames names_;
  std::map<std::string, std::string> launchers_;  ///< By C++ name.
  std::map<std::string, std::string> handles_;    ///< By C++ name without the parameters.
  std::map<std::string, std::string> accessors_;
  bool has_variables_name_ = false;  ///< A kernel has taken the name of the accessors' namespace.
  bool has_handles_name_ = false;    ///< Or that of the handles'.
  std::set<std::string> private_;
  std::set<std::string> cuda_headers_;
};

void write_windows_object(const HeaderOptions& options) {
  const std::string& path = options.windows_object;
  if (file_status(path) && !read_file(path).ends_with(cat("_kpk_end", '\0')))
    fail(ErrorKind::kInvalidArgument, "cannot write ", path, ": kpack did not make it; name another file");
  replace_file(file_to_replace(path),
               coff_object(read_file(options.file), options.name + "_kpk_start", options.name + "_kpk_end"),
               Access::kDefault);
}

}  // namespace

void write_header(const HeaderOptions& options, Settings settings, const Steps& steps) {
  if (!is_identifier(options.name))
    fail(ErrorKind::kInvalidArgument, "'", printable(options.name),
         "' cannot be a C++ namespace; use letters, digits and _");
  settings.cache_disabled = true;
  Loader loader(settings);
  Contents contents = Input(options.file, loader.log()).contents;
  index_modules(contents.modules, loader, steps);
  const NameIndex kernels(contents.modules, NameIndex::Subject::kKernels);
  std::map<const std::string*, size_t> chosen;
  for (const std::string& glob : options.kernels) {
    for (const SymbolRef& kernel : kernels.match_some(Selector::parse(glob))) chosen[kernel.name] = kernel.module;
  }
  HeaderWriter writer(options);
  for (const SymbolRef& kernel : kernels.all()) {
    if (options.kernels.empty() || chosen.contains(kernel.name))
      writer.add(*kernel.name, contents.modules[kernel.module].name);
  }

  for (const Module& module : contents.modules) {
    for (const std::string& variable : module.variables) writer.add_variable(variable, module.name);
  }

  const std::string before = file_status(options.output) ? read_file(options.output) : "";
  if (!before.empty() && !before.starts_with(kHeaderMark))
    fail(ErrorKind::kInvalidArgument, "cannot write ", options.output, ": kpack did not make it; name another file");
  // Left alone if it is the same, so that nothing that includes it is compiled again.
  if (const std::string text = writer.text(); text != before)
    replace_file(file_to_replace(options.output), text, Access::kDefault);
  if (!options.windows_object.empty()) write_windows_object(options);
}

}  // namespace kpk::ops
