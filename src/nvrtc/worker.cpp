// request = library:FileStamp effort:u8 call
#include "nvrtc/worker.hpp"

#include <algorithm>
#include <set>

#include "nvrtc/macros.hpp"
#include "nvrtc/watched_compile.hpp"
#include "os/file_tree.hpp"
#include "os/files.hpp"

namespace kpk::nvrtc {
namespace {

/// What a worker keeps from one compile to the next.
struct Memory {
  FileStates files;
  Macros macros;
  std::map<Hash128, Mentions> mentions;  ///< By a file's contents.
};

[[noreturn]] void fail_changed(const std::string& path) {
  fail(ErrorKind::kIo, printable(path), " has changed during the compile");
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && path.substr(folder.size()).starts_with('/');
}

/// As PTX writes the bytes of a string.
std::string as_numbers(std::string_view text) {
  std::vector<std::string> numbers;
  for (const char c : text) numbers.push_back(cat(static_cast<unsigned>(static_cast<unsigned char>(c))));
  return join(numbers, ", ");
}

bool code_has(const Answers& answers, std::string_view text) {
  const auto has = [&](const Answer& answer) { return find_text(answer.bytes, text) != std::string_view::npos; };
  return std::any_of(answers.outputs.begin(), answers.outputs.begin() + kLog, has) ||
         std::ranges::any_of(answers.lowered_names, has) ||
         find_text(answers.outputs[kPtx].bytes, as_numbers(text)) != std::string_view::npos;
}

/// Takes the log out of the answers, and cuts it at each place that it names.
std::vector<Outcome::LogPart> take_log(Answers& answers, const Places& places) {
  const std::string log = std::exchange(answers.outputs[kLog].bytes, {});
  const std::vector<std::string>& values = places.values();
  std::vector<Outcome::LogPart> parts(1);
  for (std::string_view rest = log; !rest.empty();) {
    uint32_t found = Places::kNone;
    for (uint32_t place = 0; rest[0] == '/' && place < values.size(); ++place) {
      if (places.is_searched(place) && lies_in(rest, values[place])) found = place;
    }
    if (found == Places::kNone) {
      parts.back().text += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    parts.back().place = found;
    parts.emplace_back();
    rest.remove_prefix(values[found].size());
    if (found == Places::kNameFolder && consume_prefix(rest, cat('/', values[Places::kNameBase], '('))) {
      parts.back() = {"/", Places::kNameBase};
      parts.push_back({"("});
    }
  }
  return parts;
}

class Analysis {
 public:
  Analysis(const Call& call, const FileStamp& library, Memory& memory)
      : call_(call),
        library_(library),
        memory_(memory),
        places_(call),
        options_(read_options(call)),
        seen_(compile_watched(call, library, memory.files)) {}

  Outcome run(Effort effort) {
    require_repeatable_result();
    list_lookups();
    read_texts();
    if (mentions_.time) outcome_.why_not = "it may use the time of its compile";
    if (!seen_.unseen.empty()) outcome_.why_not = cat("it uses ", seen_.unseen, " in a way that kpack cannot check");
    if (outcome_.why_not.empty()) {
      outcome_.answers = seen_.answers;
      outcome_.log = take_log(outcome_.answers, places_);
      pin_places(effort);
    }
    // The answers follow from what NVRTC saw. The working folder's path may lead elsewhere by now.
    outcome_.state = outcome_.state_for(call_, [&](const std::string& path, bool is_read) {
      const auto seen = seen_.paths.find(path);
      return seen != seen_.paths.end() ? seen->second.state : memory_.files.look(path, is_read);
    });
    if (options_.has_debug_info && !is_same_file(".", call_.folder))
      fail(ErrorKind::kIo, "its debug information names its working folder, ", printable(call_.folder),
           ", which is missing; make that");
    for (const auto& [path, seen] : seen_.paths) {
      if (memory_.files.look(path, seen.is_read) != seen.state && !is_ignored(path, seen)) fail_changed(path);
    }
    return outcome_;
  }

 private:
  void require_repeatable_result() const {
    const Answers& answers = seen_.answers;
    const std::string& log = answers.outputs[kLog].bytes;
    const bool is_shortage =
        contains(log, "out of memory") || contains(log, "allocation fail") || contains(log, "open files");
    if (answers.result != kSuccess && (answers.result != kCompileError || is_shortage))
      fail(ErrorKind::kIo, "NVRTC has given the result ", answers.result);
  }

  /// NVRTC asks whether its source is a file too, and which folder it is in. Neither changes what it makes.
  bool is_ignored(const std::string& path, const WatchedCompile::Seen& seen) const {
    const std::string name = call_.name.value_or("");
    const bool is_source = path == name || path == join_path(call_.folder, name);
    return !seen.is_read && (path == "." || path == call_.folder || (is_source && !contains(call_.source, "once")));
  }

  void list_lookups() {
    const std::vector<std::string>& values = places_.values();
    // Folders that are one and the same are searched only once.
    for (uint32_t place = Places::kFirstInclude; place < values.size(); ++place) outcome_.lookups.push_back({place});
    for (const auto& [path, seen] : seen_.paths) {
      if (is_ignored(path, seen)) continue;
      // A path in nested places may have come from any of them.
      const size_t before = outcome_.lookups.size();
      for (uint32_t place = 0; place < values.size(); ++place) {
        if (!places_.is_searched(place) || !lies_in(path, values[place])) continue;
        outcome_.lookups.push_back({place, path.substr(values[place].size()), seen.is_read});
        if (seen.state.kind) used_.insert(place);
      }
      if (outcome_.lookups.size() == before) outcome_.lookups.push_back({Places::kNone, path, seen.is_read});
      is_tangled_ =
          is_tangled_ || (seen.state.kind && (outcome_.lookups.size() > before + 1 || contains(path, "/../")));
    }
  }

  void read_texts() {
    const Call bare = places_.replace(call_, std::vector<std::string>(places_.values().size()));
    own_text_ = cat(bare.source, '\n', join(bare.expressions, "\n"), '\n');
    for (const std::string& option : bare.options)
      own_text_ += cat(option, '\n', replace_all(option, "-D", "define "), '\n');
    mentions_ = memory_.macros.read(own_text_);
    for (const Header& header : call_.headers) mentions_.add(memory_.macros.read(header.text));
    for (const auto& [path, seen] : seen_.paths) {
      if (!seen.state.contents) continue;
      const Hash128 contents = *seen.state.contents;
      if (!memory_.mentions.contains(contents)) {
        const std::string text = read_file(path);
        if (hash128(text) != contents) fail_changed(path);
        memory_.mentions[contents] = memory_.macros.read(text);
      }
      mentions_.add(memory_.mentions.at(contents));
    }
  }

  /// Whether a path in the place may be written out in the source or a header, and so not move with the place.
  bool is_spelt_out(uint32_t place) const {
    const std::string& value = places_.values()[place];
    const auto has = [&](std::string_view text) { return find_text(text, value) != std::string_view::npos; };
    const auto is_in_header = [&](const Header& header) { return has(header.name) || has(header.text); };
    const auto is_in_file = [&](const auto& entry) {
      return entry.second.state.contents && has(read_file(entry.first));
    };
    // A folder that holds only the source has been made for this call, and no header can know it.
    const bool reads_files = place >= Places::kFirstInclude || used_.contains(Places::kNameFolder) ||
                             list_directory(places_.values()[Places::kNameFolder]).size() > 1;
    return has(own_text_) || std::ranges::any_of(call_.headers, is_in_header) ||
           (reads_files && std::ranges::any_of(seen_.paths, is_in_file));
  }

  bool is_in_outputs(uint32_t place) const {
    const std::string& value = places_.values()[place];
    const auto is_in_log = [&](const Outcome::LogPart& part) { return contains(part.text, value); };
    if (code_has(outcome_.answers, value) || std::ranges::any_of(outcome_.log, is_in_log)) return true;
    // The names of static things hold the source's, in another spelling.
    const auto has = [&](std::string_view mark) { return code_has(outcome_.answers, mark); };
    if (place == Places::kNameBase) return has("_INTERNAL_") || has("_GLOBAL__N_") || has("__nv_static_");
    return is_tangled_ && outcome_.log.size() > 1;
  }

  bool may_be_told_by_macro(uint32_t place) const {
    if (!mentions_.path) return false;
    if (place >= Places::kFirstInclude) return used_.contains(place);
    return mentions_.main_path || used_.contains(Places::kNameFolder) || memory_.macros.may_tell_path_of(own_text_);
  }

  bool has_same_answers_elsewhere() const {
    const TemporaryDirectory aside;
    std::vector<std::string> others = places_.values();
    for (uint32_t place = 0; place < others.size(); ++place) {
      if (!places_.is_searched(place)) continue;
      // Each gets another length too.
      const std::string link = cat(aside.path(), '/', place, std::string(others[place].size() % 100, '_'));
      link_folder(std::exchange(others[place], link), link);
    }
    if (std::ranges::count(outcome_.pinned, Places::kNameBase) == 0) others[Places::kNameBase].insert(0, "other_");
    const Call moved = places_.replace(call_, others);
    Answers answers = compile_watched(moved, library_, memory_.files).answers;
    const bool has_same_log = take_log(answers, Places(moved)) == outcome_.log;
    return has_same_log && answers == outcome_.answers;
  }

  void pin_places(Effort effort) {
    const std::vector<std::string>& values = places_.values();
    std::vector<uint32_t> doubtful;
    for (uint32_t place = 0; place < values.size(); ++place) {
      if (values[place].empty() || (place == Places::kWorkingFolder && !options_.has_debug_info)) continue;
      const bool reaches_code = options_.has_debug_info || options_.wants_other_ir || is_in_outputs(place);
      const bool may_be_told = !reaches_code && may_be_told_by_macro(place);
      if (reaches_code || (may_be_told && effort == Effort::kQuick)) {
        outcome_.pinned.push_back(place);
      } else {
        if (is_spelt_out(place)) outcome_.pinned.push_back(place);
        if (may_be_told) doubtful.push_back(place);
      }
    }
    if (!doubtful.empty() && !has_same_answers_elsewhere())
      outcome_.pinned.insert(outcome_.pinned.end(), doubtful.begin(), doubtful.end());
  }

  const Call& call_;
  const FileStamp library_;
  Memory& memory_;
  const Places places_;
  const Options options_;
  const WatchedCompile seen_;

  Outcome outcome_;
  std::string own_text_;     ///< The source, and what the options and expressions add to it.
  Mentions mentions_;        ///< In all texts.
  std::set<uint32_t> used_;  ///< The places in which something was found.
  bool is_tangled_ = false;  ///< A file has been found that no one place accounts for.
};

class CompilerInWorker final : public Compiler {
 public:
  std::string identity() const override { return "nvrtc"; }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  CompilerFacts facts() const override { return {.takes_source = true}; }

 private:
  std::string run(const CompileInput& input) const override {
    ByteReader in(input.text);
    const auto library = in.get<FileStamp>();
    const auto effort = in.get<Effort>();
    const Call call = decode_call(in.rest());
    return encode_outcome(Analysis(call, library, memory_).run(effort));
  }

  mutable Memory memory_;
};

}  // namespace

std::string encode_request(const Call& call, const FileStamp& library, Effort effort) {
  ByteWriter out;
  out.put<FileStamp>(library);
  out.put<Effort>(effort);
  out.raw(encode_call(call));
  return out.take();
}

const Compiler& compiler_in_worker() {
  static const CompilerInWorker compiler{};
  return compiler;
}

}  // namespace kpk::nvrtc
