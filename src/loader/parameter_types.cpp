#include "loader/parameter_types.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "package/spelling.hpp"

namespace kpk {
namespace {

struct Scalar {
  std::string_view name;
  kpk_kind kind;
  uint8_t size;
};

/// A `long` has the size that it has on the host.
constexpr auto kScalars = std::to_array<Scalar>({{"bool", KPK_KIND_INTEGER, 1},
                                                 {"char", KPK_KIND_INTEGER, 1},
                                                 {"short", KPK_KIND_INTEGER, 2},
                                                 {"int", KPK_KIND_INTEGER, 4},
                                                 {"long", KPK_KIND_INTEGER, sizeof(long)},
                                                 {"long long", KPK_KIND_INTEGER, 8},
                                                 {"__half", KPK_KIND_FLOAT, 2},
                                                 {"__nv_bfloat16", KPK_KIND_FLOAT, 2},
                                                 {"float", KPK_KIND_FLOAT, 4},
                                                 {"double", KPK_KIND_FLOAT, 8}});

/// `spelt` is as the demangler writes it, such as "unsigned int const* restrict".
kpk_type read_type(std::string_view spelt) {
  const size_t after_template = spelt.rfind('>') + 1;
  const auto stars = std::ranges::count(spelt.substr(after_template), '*');
  std::vector<std::string_view> words = split(spelt, " *");
  std::erase_if(words, [](std::string_view word) {
    return word == "const" || word == "volatile" || word == "restrict" || word == "signed" || word == "unsigned";
  });
  const auto scalar = std::ranges::find(kScalars, join(words, " "), &Scalar::name);
  const bool is_scalar = scalar != kScalars.end();
  if (stars == 1 && is_scalar) return {KPK_KIND_POINTER, static_cast<uint8_t>(scalar->kind), scalar->size};
  if (stars > 0) return {KPK_KIND_POINTER};
  // CUDA's small floats are structures.
  if (spelt.starts_with("__half") || spelt.starts_with("__nv_")) return {KPK_KIND_STRUCT};
  return {static_cast<uint8_t>(is_scalar ? scalar->kind : KPK_KIND_UNKNOWN)};
}

bool have_same_elements(kpk_type argument, kpk_type parameter) {
  if (argument.element_size <= 1 || parameter.element_size <= 1) return true;
  // Host code that lacks CUDA's headers keeps 16-bit floats in integers.
  return argument.element_size == parameter.element_size &&
         (argument.element_kind == parameter.element_kind || parameter.element_size == 2);
}

}  // namespace

std::vector<kpk_type> types_in_signature(std::string_view signature, size_t count) {
  const std::vector<std::string> spelt = items_in(signature.substr(parts_of(signature).qualified.size()));
  std::vector<kpk_type> types(count);
  if (spelt.size() == count) std::ranges::transform(spelt, types.begin(), read_type);
  return types;
}

void complete_types(std::vector<kpk_type>& types, const ptx::ParameterKinds& declared) {
  for (size_t i = 0; declared.size() == types.size() && i < types.size(); ++i) {
    if (types[i].kind != KPK_KIND_UNKNOWN) continue;
    if (declared[i] == ptx::kIntegerParameter) types[i].kind = KPK_KIND_INTEGER;
    if (declared[i] == ptx::kFloatParameter) types[i].kind = KPK_KIND_FLOAT;
    if (declared[i] == ptx::kStructParameter) types[i].kind = KPK_KIND_STRUCT;
  }
}

bool may_be_passed(kpk_type argument, kpk_type parameter) {
  if (argument.kind == KPK_KIND_UNKNOWN || parameter.kind == KPK_KIND_UNKNOWN) return true;
  if (parameter.kind == KPK_KIND_STRUCT) return argument.kind == KPK_KIND_STRUCT || argument.kind == KPK_KIND_POINTER;
  return (argument.kind == KPK_KIND_FLOAT) == (parameter.kind == KPK_KIND_FLOAT) &&
         have_same_elements(argument, parameter);
}

std::string describe_type(kpk_type type) {
  if (type.kind == KPK_KIND_INTEGER) return "an integer";
  if (type.kind == KPK_KIND_FLOAT) return "a floating-point number";
  if (type.kind != KPK_KIND_POINTER) return "a structure";
  if (type.element_size == 0) return "a pointer";
  return cat("a pointer to ", type.element_size,
             type.element_kind == KPK_KIND_FLOAT ? "-byte floats" : "-byte integers");
}

}  // namespace kpk
