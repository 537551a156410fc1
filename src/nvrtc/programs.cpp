#include "nvrtc/programs.hpp"

#include <set>

#include "os/files.hpp"
#include "package/import.hpp"
#include "recipes/device_link.hpp"
#include "recipes/routed_module.hpp"

namespace kpk::nvrtc {
namespace {

// Each step is a change of files that the steps before it did not read, so real chains are short.
constexpr int kLongestChain = 64;
// How often one call is compiled, when its files keep changing or another call's outcome has taken its key.
constexpr int kMostTries = 4;

/// Hashing takes as long as a small compile, so the cache remembers it for as long as the file stays the same.
std::string hash_of_library(Store& store, const std::string& path, const FileStamp& stamp) {
  ByteWriter version;
  version.put<FileStamp>(stamp);
  const CacheKey key = CacheKey::of({"hash of library", path, version.bytes()});
  if (std::string known = store.read_hint(key); !known.empty()) return known;
  std::string hash = hash128(map_file(path).view).hex();
  store.update_hint(key, [&](const std::string& /*old*/) { return hash; });
  return hash;
}

}  // namespace

void Programs::Position::move_on(Hash128 state) {
  passed.push_back(key);
  key = CacheKey::of({key.hash.hex(), state.hex()});
}

/// One NVRTC, as the host sees it. Only a worker process runs it.
class Programs::Library final : public Compiler {
 public:
  Library(Store& store, const std::string& path, const FileStamp& stamp)
      : stamp_(stamp), identity_("nvrtc " + hash_of_library(store, path, stamp)) {
    // The built-in headers are a library of their own. Its name has the version, and several links may lead to it.
    const std::string folder = parent_path(path);
    std::set<std::string> hashes;
    for (const std::string& name : list_directory(folder)) {
      const std::string other = real_path(join_path(folder, name));
      const std::optional<FileStamp> found =
          name.starts_with("libnvrtc-builtins.so.") ? file_stamp(other) : std::nullopt;
      if (found) hashes.insert(hash_of_library(store, other, *found));
    }
    for (const std::string& hash : hashes) identity_ += ' ' + hash;
  }

  const FileStamp& stamp() const { return stamp_; }

  std::string identity() const override { return identity_; }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  CompilerFacts facts() const override { return {.place = CompilerFacts::Place::kWorker, .takes_source = true}; }

 private:
  std::string run(const CompileInput& /*input*/) const override {
    fail(ErrorKind::kIo, "it takes a worker process, and none can be started");
  }

  const FileStamp stamp_;
  std::string identity_;
};

Programs::Programs(const Workspace& workspace) : workspace_(workspace) {}

Programs::~Programs() = default;

std::string label_of(const Call& call) {
  const std::string name = call.name.value_or("");
  return name.empty() ? "a program" : printable(last_part(name), 200);
}

const Programs::Library& Programs::library_of(const Call& call) {
  const std::optional<FileStamp> stamp = file_stamp(call.library);
  // A recording may name any path, and nothing but NVRTC must be opened for it.
  if (!stamp || stamp->kind != FileStamp::Kind::kFile || !base_name(call.library).starts_with("libnvrtc"))
    fail(ErrorKind::kNotFound, "its NVRTC, ", printable(call.library), ", is missing");
  const Lock lock(mutex_);
  std::unique_ptr<const Library>& library = libraries_[{call.library, *stamp}];
  if (!library) library = std::make_unique<const Library>(workspace_.engine().store(), call.library, *stamp);
  return *library;
}

Programs::Position Programs::first_position(const Call& call) {
  if (const std::string unknown = read_options(call).unknown; !unknown.empty())
    fail(ErrorKind::kInvalidArgument, "it has the option ", printable(unknown, 200));
  Position position{CacheKey::of({library_of(call).identity(), "1", hash_of_call(call).hex()})};
  walk(call, position);
  return position;
}

/// Goes on until an outcome fits, or the local cache has none.
void Programs::walk(const Call& call, Position& position) {
  for (int step = 0; step < kLongestChain; ++step) {
    std::optional<Hash128> first_state;
    // The cache may have an outcome for other files under the same key as a seed.
    for (const std::string& entry : workspace_.engine().store().cache().find_all(position.key)) {
      Outcome outcome = decode_outcome(decode_entry(entry));
      const Hash128 state = outcome.state_for(call, files_);
      if (state == outcome.state) {
        position.fitting = std::move(outcome);
        position.cost = entry_cost(entry);
        return;
      }
      first_state = first_state.value_or(state);
    }
    if (!first_state) return;
    position.move_on(*first_state);
  }
  fail(ErrorKind::kIo, "it has too many different outcomes");
}

SharedRecipe Programs::recipe_for(const Call& call, CacheKey key, Effort effort, Seconds cost) {
  constexpr uint64_t kLikePtxOf = 3 * kMiB / 2;  // For its memory, which its headers decide.
  constexpr double kUsualSeconds = 0.3;
  const Library& library = library_of(call);
  const SharedBytes request = SharedBytes::own(encode_request(call, library.stamp(), effort));
  limits::check(request.view.size(), kMostCallBytes, "bytes of source");
  Recipe recipe{.key = key,
                .compiler = &library,
                .options = {.target = read_options(call).arch.value_or(Arch())},
                .read_text = [request] { return SharedBytes(request); },
                .module = "NVRTC",
                .may_compile = workspace_.rules().policy != Policy::kNoCompile,
                .bytes = kLikePtxOf,
                .known_seconds = cost > Seconds() ? cost.count() : kUsualSeconds,
                .label = label_of(call),
                .has_fallback = true};
  return workspace_.own(std::move(recipe), -1);
}

Programs::Served Programs::serve(const Call& call, Effort effort, const std::function<void()>& on_miss) {
  constexpr uint64_t kServedBetweenSweeps = 64;
  Engine& engine = workspace_.engine();
  if (++served_ % kServedBetweenSweeps == 0) engine.forget_unused();
  Position position = first_position(call);
  if (!position.fitting) on_miss();
  bool was_cached = true;
  for (int tries = 0; tries < kMostTries; ++tries) {
    // A hit is requested too, so that it is counted and joins the program's working set.
    const Clock::time_point start = Clock::now();
    const Code code = *engine.request(recipe_for(call, position.key, effort, {}), Priority::kDemand).wait();
    if (!position.fitting) {
      was_cached = was_cached && code.from_cache;
      Outcome outcome = decode_outcome(code.bytes);
      const Hash128 state = outcome.state_for(call, files_);
      if (state == outcome.state) {
        position.fitting = std::move(outcome);
        position.cost = Clock::now() - start;
      } else {
        position.move_on(state);
        walk(call, position);
        continue;
      }
    }
    if (!position.fitting->why_not.empty()) fail(ErrorKind::kInvalidArgument, position.fitting->why_not);
    position.passed.push_back(position.key);
    return {position.fitting->answers_for(call), was_cached, position.cost, position.passed};
  }
  fail(ErrorKind::kIo, "its files keep changing");
}

void Programs::start(const Call& call, Want want, Seconds cost) {
  const SharedRecipe recipe = recipe_for(call, first_position(call).key, Effort::kQuick, cost);
  workspace_.engine().request(recipe, want).detach();
}

std::optional<Answers> Programs::cached_answers(const Call& call) {
  const std::optional<Outcome> outcome = first_position(call).fitting;
  if (outcome && !outcome->why_not.empty()) fail(ErrorKind::kInvalidArgument, outcome->why_not);
  return outcome ? std::optional(outcome->answers_for(call)) : std::nullopt;
}

SharedRecipe Programs::cubin_recipe(const Call& original, const Answers& older, const Device& device) const {
  const Options options = read_options(original);
  Module module{label_of(original),
                {bare_image(SharedBytes::own(std::string(c_string_at(older.outputs[kPtx].bytes, 0))))}};
  module.images[0].options = options.ptxas;
  const Rules& rules = workspace_.rules();
  const Choice choice = choose_route(module, device, rules.with(Policy::kAuto, rules.compiler));
  if (!choice.compiles()) fail(ErrorKind::kNoImage, explain_no_route(module, device, rules));
  const RoutedModule routed(workspace_, module, {device}, {.choice = choice, .is_whole = true});
  if (!options.is_relocatable) return routed.recipes(0)[0];
  Recipe piece = piece_recipe(*routed.targets()[0].compiler, module.images[0], device.arch, module.name, "NVRTC");
  piece.may_compile = rules.policy != Policy::kNoCompile;
  return workspace_.own(std::move(piece), device.ordinal);
}

}  // namespace kpk::nvrtc
