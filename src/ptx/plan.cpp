// plan = tag:string renumbered:u8 list(unit) list(literal) list(kernel:string waiting:u8)
// unit = hash:u128 bytes:u64 instructions:u64 data_bytes:u64 variable_bytes:u64 kernels:list(string)
//        parameters:list(string) variables:list(string) reason:string list(offset:u64 size:u64)
// literal = name:string compiled_name:string unit:u64
#include "ptx/plan.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace kpk::ptx {

Waiting Plan::waiting_of(std::string_view kernel) const {
  const auto found = waiting.find(kernel);
  return found != waiting.end() ? found->second : Waiting::kNever;
}

const Literal* Plan::find_literal(std::string_view name) const {
  const auto found = std::ranges::lower_bound(literals, name, {}, &Literal::name);
  return found != literals.end() && found->name == name ? &*found : nullptr;
}

std::string Plan::compiled_name(std::string_view name) const {
  const Literal* const literal = find_literal(name);
  return literal != nullptr ? literal->compiled_name : strip_tag(name, tag);
}

size_t Plan::unit_count() const {
  return static_cast<size_t>(std::ranges::count_if(units, [](const Unit& unit) { return !unit.kernels.empty(); }));
}

std::string unit_text(std::string_view module_text, const Plan& plan, const Unit& unit, NewNames* literals) {
  std::string text;
  uint64_t size = 0;
  for (const Span& span : unit.spans) size += std::min<uint64_t>(span.size, module_text.size());
  text.reserve(std::min<uint64_t>(size, module_text.size()));
  for (const Span& span : unit.spans) {
    if (span.offset == Span::kFillerName) {
      text += cat(kFillerPrefix, span.size);
    } else {
      text += slice(module_text, span.offset, span.size);
    }
  }
  if (!plan.tag.empty() && find_text(text, plan.tag) != std::string::npos) text = strip_tag(text, plan.tag);
  if (plan.renumbered) return renumber(text, literals);
  return text;
}

std::string compiler_input(std::string_view module_text, const Plan& plan, const Unit& unit) {
  std::string text = unit_text(module_text, plan, unit);
  if (hash128(text) != unit.hash) fail(ErrorKind::kFormat, "the PTX does not match its plan; build the package again");
  // With line information, ptxas overruns its heap on a last line that has no end.
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

std::string encode_plan(const Plan& plan) {
  ByteWriter out;
  out.string(plan.tag);
  out.put<uint8_t>(plan.renumbered ? 1 : 0);
  out.count(plan.units.size());
  for (const Unit& unit : plan.units) {
    out.put<Hash128>(unit.hash);
    out.put<uint64_t>(unit.bytes);
    out.put<uint64_t>(unit.instructions);
    out.put<uint64_t>(unit.data_bytes);
    out.put<uint64_t>(unit.variable_bytes);
    out.strings(unit.kernels);
    out.strings(unit.parameters);
    out.strings(unit.variables);
    out.string(unit.reason);
    out.count(unit.spans.size());
    for (const Span& span : unit.spans) out.put<Span>(span);
  }
  out.count(plan.literals.size());
  for (const Literal& literal : plan.literals) {
    out.string(literal.name);
    out.string(literal.compiled_name);
    out.put<uint64_t>(literal.unit);
  }
  out.count(plan.waiting.size());
  for (const auto& [kernel, waiting] : plan.waiting) {
    out.string(kernel);
    out.put<Waiting>(waiting);
  }
  return out.take();
}

Plan decode_plan(std::string_view bytes) {
  ByteReader reader(bytes);
  Plan plan;
  plan.tag = reader.string();
  plan.renumbered = reader.get<uint8_t>() != 0;
  plan.units = reader.list([](ByteReader& in) {
    Unit unit;
    unit.hash = in.get<Hash128>();
    unit.bytes = in.get<uint64_t>();
    unit.instructions = in.get<uint64_t>();
    unit.data_bytes = in.get<uint64_t>();
    unit.variable_bytes = in.get<uint64_t>();
    unit.kernels = in.strings();
    unit.parameters = in.strings();
    if (unit.parameters.size() != unit.kernels.size()) fail(ErrorKind::kFormat, "a plan lacks a kernel's parameters");
    unit.variables = in.strings();
    unit.reason = in.string();
    unit.spans = in.list([](ByteReader& spans) { return spans.get<Span>(); });
    return unit;
  });
  plan.literals = reader.list([&](ByteReader& in) {
    Literal literal;
    literal.name = in.string();
    literal.compiled_name = in.string();
    literal.unit = in.get<uint64_t>();
    if (literal.unit >= plan.units.size()) fail(ErrorKind::kFormat, "a plan names a unit that it does not have");
    return literal;
  });
  const auto waiting = reader.list([](ByteReader& in) {
    std::string kernel(in.string());
    return std::pair(std::move(kernel), std::min(in.get<Waiting>(), Waiting::kForOthers));
  });
  plan.waiting = {waiting.begin(), waiting.end()};
  return plan;
}

}  // namespace kpk::ptx
