#include "ptx/cutting.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace kpk::ptx {

void add_symbol(Unit& unit, const Outline& outline, const Symbol& symbol) {
  unit.instructions += symbol.instructions;
  for (const uint32_t index : symbol.items) {
    const Item& item = outline.items[index];
    if (!item.body.empty()) unit.data_bytes += std::min(item.bytes, limits::kImageBytes);
    if (is_variable(symbol)) unit.variable_bytes += std::min(item.bytes, limits::kImageBytes);
  }
  if (is_kernel(symbol)) {
    unit.kernels.emplace_back(symbol.name);
    unit.parameters.push_back(parameter_kinds(outline.items[symbol.items.back()]));
  }
  if (is_variable(symbol)) unit.variables.emplace_back(symbol.name);
}

void add_span(std::vector<Span>& spans, std::string_view text, const char* begin, const char* end) {
  const Span span{static_cast<uint64_t>(begin - text.data()), static_cast<uint64_t>(end - begin)};
  Span* const last = spans.empty() ? nullptr : &spans.back();
  if (last != nullptr && last->offset != Span::kFillerName && last->offset + last->size == span.offset) {
    last->size += span.size;
  } else {
    spans.push_back(span);
  }
}

void add_rest_without_initialiser(std::vector<Span>& spans, std::string_view text, const Item& variable) {
  add_span(spans, text, end_of(variable.name), variable.body.empty() ? end_of(variable.text) : variable.body.data());
  if (!variable.body.empty()) add_span(spans, text, end_of(variable.body), end_of(variable.text));
}

}  // namespace kpk::ptx
