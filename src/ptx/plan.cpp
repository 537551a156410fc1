// plan    = tag:string renumbered:u8 list(unit) list(literal) list(kernel:string waiting:u8) list(binding)
//           link_hash:u128
// unit    = hash:u128 bytes:u64 instructions:u64 data_bytes:u64 variable_bytes:u64 kernels:list(string)
//           parameters:list(string) variables:list(string) reason:string spans list(piece:u32 spans)
// spans   = list(offset:u64 size:u64)
// literal = name:string compiled_name:string unit:u64
// binding = unit:u64 data:unit list(unit)
#include "ptx/plan.hpp"

#include <algorithm>
#include <map>

#include "base/bytes.hpp"

namespace kpk::ptx {
namespace {

void write_spans(ByteWriter& out, const std::vector<Span>& spans) {
  out.count(spans.size());
  for (const Span& span : spans) out.put<Span>(span);
}

std::vector<Span> read_spans(ByteReader& in) {
  return in.list([](ByteReader& spans) { return spans.get<Span>(); });
}

void write_unit(ByteWriter& out, const Unit& unit) {
  out.put<Hash128>(unit.hash);
  out.put<uint64_t>(unit.bytes);
  out.put<uint64_t>(unit.instructions);
  out.put<uint64_t>(unit.data_bytes);
  out.put<uint64_t>(unit.variable_bytes);
  out.strings(unit.kernels);
  out.strings(unit.parameters);
  out.strings(unit.variables);
  out.string(unit.reason);
  write_spans(out, unit.spans);
  out.count(unit.slices.size());
  for (const Slice& part : unit.slices) {
    out.put<uint32_t>(part.piece);
    write_spans(out, part.spans);
  }
}

Unit read_unit(ByteReader& in) {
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
  unit.spans = read_spans(in);
  unit.slices = in.list([](ByteReader& slices) { return Slice{slices.get<uint32_t>(), read_spans(slices)}; });
  return unit;
}

uint64_t read_unit_number(ByteReader& in, const Plan& plan) {
  const auto number = in.get<uint64_t>();
  if (number >= plan.units.size()) fail(ErrorKind::kFormat, "a plan names a unit that it does not have");
  return number;
}

}  // namespace

const Binding* Plan::binding_of(size_t unit) const {
  const auto found = std::ranges::lower_bound(bindings, unit, {}, &Binding::unit);
  return found != bindings.end() && found->unit == unit ? &*found : nullptr;
}

void Unit::sort_names() {
  std::map<std::string, ParameterKinds> by_name;
  for (size_t i = 0; i < kernels.size(); ++i) by_name.emplace(std::move(kernels[i]), std::move(parameters[i]));
  kernels.clear();
  parameters.clear();
  for (const auto& [name, kinds] : by_name) {
    kernels.push_back(name);
    parameters.push_back(kinds);
  }
  std::ranges::sort(variables);
  variables.erase(std::ranges::unique(variables).begin(), variables.end());
}

Plan Plan::uncut() const {
  Unit whole{.hash = link_hash};
  for (const Unit& unit : units) {
    whole.bytes += unit.bytes;
    whole.instructions += unit.instructions;
    whole.variable_bytes += unit.variable_bytes;
    whole.kernels.insert(whole.kernels.end(), unit.kernels.begin(), unit.kernels.end());
    whole.parameters.insert(whole.parameters.end(), unit.parameters.begin(), unit.parameters.end());
    whole.variables.insert(whole.variables.end(), unit.variables.begin(), unit.variables.end());
  }
  whole.sort_names();
  return {.units = {std::move(whole)}, .waiting = waiting, .link_hash = link_hash};
}

Plan Plan::bound(const Binding& binding) const {
  Plan finer{.units = binding.units, .waiting = waiting, .link_hash = link_hash};
  finer.units.push_back(binding.data);
  return finer;
}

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

std::string slice_text(std::string_view piece_text, const Slice& part) {
  std::string text;
  for (const Span& span : part.spans) text += slice(piece_text, span.offset, span.size);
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
  for (const Unit& unit : plan.units) write_unit(out, unit);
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
  out.count(plan.bindings.size());
  for (const Binding& binding : plan.bindings) {
    out.put<uint64_t>(binding.unit);
    write_unit(out, binding.data);
    out.count(binding.units.size());
    for (const Unit& unit : binding.units) write_unit(out, unit);
  }
  out.put<Hash128>(plan.link_hash);
  return out.take();
}

Plan decode_plan(std::string_view bytes) {
  ByteReader reader(bytes);
  Plan plan;
  plan.tag = reader.string();
  plan.renumbered = reader.get<uint8_t>() != 0;
  plan.units = reader.list(read_unit);
  plan.literals = reader.list([&](ByteReader& in) {
    Literal literal;
    literal.name = in.string();
    literal.compiled_name = in.string();
    literal.unit = read_unit_number(in, plan);
    return literal;
  });
  const auto waiting = reader.list([](ByteReader& in) {
    std::string kernel(in.string());
    return std::pair(std::move(kernel), std::min(in.get<Waiting>(), Waiting::kForOthers));
  });
  plan.waiting = {waiting.begin(), waiting.end()};
  plan.bindings = reader.list(
      [&](ByteReader& in) { return Binding{read_unit_number(in, plan), read_unit(in), in.list(read_unit)}; });
  plan.link_hash = reader.get<Hash128>();
  return plan;
}

}  // namespace kpk::ptx
