// outcome = list(place:u32 rest:string is_read:u8) pinned:list(u32) state:u128 why_not:string result:i32 6*answer
//           list(answer) for_other_expression:i32 for_late_expression:i32 log:list(text:string place:u32)
// answer  = result:i32 bytes:string
#include "nvrtc/outcome.hpp"

#include "base/bytes.hpp"
#include "os/paths.hpp"

namespace kpk::nvrtc {
namespace {

/// Whether NVRTC is sure to use the path as it is written.
bool is_plain(std::string_view path) {
  const auto has = [&](std::string_view part) { return contains(cat(path, '/'), part); };
  return path.size() > 1 && path[0] == '/' && !has("//") && !has("/./") && !has("/../") &&
         path.find_first_of("\"\\") == std::string_view::npos && trim(path) == path;
}

const std::string& value_of(const Places& places, uint32_t place) {
  if (place >= places.values().size()) fail(ErrorKind::kFormat, "an outcome names a place that its call lacks");
  return places.values()[place];
}

void write_answer(ByteWriter& out, const Answer& answer) {
  out.put<int32_t>(answer.result);
  out.string(answer.bytes);
}

Answer read_answer(ByteReader& in) { return {in.get<int32_t>(), std::string(in.string())}; }

}  // namespace

Places::Places(const Call& call) : values_{"", "", call.folder} {
  const size_t slash = call.name ? call.name->rfind('/') : 0;
  if (call.name && is_plain(*call.name) && slash > 0) {
    values_[kNameFolder] = call.name->substr(0, slash);
    values_[kNameBase] = call.name->substr(slash + 1);
  }
  for (const Options::Value& include : read_options(call).includes) {
    std::string folder = call.options[include.option].substr(include.start);
    if (folder.ends_with('/')) folder.pop_back();
    if (!is_plain(folder)) continue;
    includes_.push_back(include);
    values_.push_back(std::move(folder));
  }
}

Call Places::replace(Call call, const std::vector<std::string>& others) const {
  if (is_searched(kNameFolder)) call.name = cat(others[kNameFolder], '/', others[kNameBase]);
  call.folder = others[kWorkingFolder];
  for (size_t i = 0; i < includes_.size(); ++i) {
    const size_t place = kFirstInclude + i;
    call.options[includes_[i].option].replace(includes_[i].start, values_[place].size(), others[place]);
  }
  return call;
}

Hash128 hash_of_call(const Call& call) {
  const Places places(call);
  // No string of a program's can hold a NUL.
  Call bare = places.replace(call, std::vector(places.values().size(), std::string(1, '\0')));
  bare.library.clear();
  bare.gpu = 0;
  return hash128(encode_call(bare));
}

Hash128 identity_in_recording(const Call& call) {
  std::vector<std::string> includes = Places(call).values();
  includes.erase(includes.begin(), includes.begin() + Places::kFirstInclude);
  return hash128(cat(call.library, '\n', call.gpu, '\n', join(includes, "\n"), hash_of_call(call).hex()));
}

Hash128 Outcome::state_for(const Call& call, const Look& look) const {
  const Places places(call);
  ByteWriter out;
  for (const uint32_t place : pinned) out.string(value_of(places, place));
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> numbers;
  for (const Lookup& lookup : lookups) {
    const std::string path = lookup.place == Places::kNone ? lookup.rest : value_of(places, lookup.place) + lookup.rest;
    const FileState found = look(path, lookup.is_read);
    out.put<uint64_t>(found.kind ? static_cast<uint64_t>(*found.kind) : 0);
    if (found.kind) out.put<uint64_t>(numbers.try_emplace(found.identity, numbers.size()).first->second);
    out.put<Hash128>(found.contents.value_or(Hash128()));
  }
  return hash128(out.bytes());
}

Hash128 Outcome::state_for(const Call& call, FileStates& files) const {
  return state_for(call, [&](const std::string& path, bool is_read) {
    return files.look(is_absolute(path) ? path : cat(call.folder, '/', path), is_read);
  });
}

Answers Outcome::answers_for(const Call& call) const {
  if (answers.lowered_names.size() != call.expressions.size()) fail(ErrorKind::kFormat, "an outcome lacks a name");
  const Places places(call);
  Answers own = answers;
  for (const LogPart& part : log)
    own.outputs[kLog].bytes += part.place == Places::kNone ? part.text : part.text + value_of(places, part.place);
  return own;
}

std::string encode_outcome(const Outcome& outcome) {
  ByteWriter out;
  out.count(outcome.lookups.size());
  for (const Lookup& lookup : outcome.lookups) {
    out.put<uint32_t>(lookup.place);
    out.string(lookup.rest);
    out.put<uint8_t>(lookup.is_read ? 1 : 0);
  }
  out.count(outcome.pinned.size());
  for (const uint32_t place : outcome.pinned) out.put<uint32_t>(place);
  out.put<Hash128>(outcome.state);
  out.string(outcome.why_not);

  const Answers& answers = outcome.answers;
  out.put<int32_t>(answers.result);
  for (const Answer& output : answers.outputs) write_answer(out, output);
  out.count(answers.lowered_names.size());
  for (const Answer& name : answers.lowered_names) write_answer(out, name);
  out.put<int32_t>(answers.for_other_expression);
  out.put<int32_t>(answers.for_late_expression);
  out.count(outcome.log.size());
  for (const Outcome::LogPart& part : outcome.log) {
    out.string(part.text);
    out.put<uint32_t>(part.place);
  }
  return out.take();
}

Outcome decode_outcome(std::string_view bytes) {
  ByteReader in(bytes);
  Outcome outcome;
  outcome.lookups = in.list([](ByteReader& each) {
    return Lookup{each.get<uint32_t>(), std::string(each.string()), each.get<uint8_t>() != 0};
  });
  outcome.pinned = in.list([](ByteReader& each) { return each.get<uint32_t>(); });
  outcome.state = in.get<Hash128>();
  outcome.why_not = in.string();

  Answers& answers = outcome.answers;
  answers.result = in.get<int32_t>();
  for (Answer& output : answers.outputs) output = read_answer(in);
  answers.lowered_names = in.list(read_answer);
  answers.for_other_expression = in.get<int32_t>();
  answers.for_late_expression = in.get<int32_t>();
  outcome.log =
      in.list([](ByteReader& each) { return Outcome::LogPart{std::string(each.string()), each.get<uint32_t>()}; });
  return outcome;
}

}  // namespace kpk::nvrtc
