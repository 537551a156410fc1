// NVRTC programs as recipes of the engine.
//
// Which files a call depends on is known only once it has been compiled, and an entry never changes. So the outcomes of
// one call form a chain. The first lies under the key of the call and its library. If that does not fit, the next key
// is made of the last one and of the state that its conditions are in now. The first key with no entry is compiled.
#pragma once

#include "nvrtc/outcome.hpp"
#include "nvrtc/worker.hpp"
#include "recipes/workspace.hpp"

namespace kpk::nvrtc {

/// Thread-safe. The workspace must end its work before this is destroyed.
class Programs {
 public:
  explicit Programs(const Workspace& workspace);
  ~Programs();
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;

  struct Served {
    Answers answers;
    bool was_cached = false;
    Seconds cost{};              ///< Of its compile.
    std::vector<CacheKey> keys;  ///< Of the entries that another machine would need.
  };
  /// Waits for the call's answers. `on_miss` is called first if the local cache lacks them. Throws, with the reason, if
  /// the program's own NVRTC has to compile; the kind is kInvalidArgument if it always will.
  Served serve(const Call& call, Effort effort, const std::function<void()>& on_miss = [] {});
  /// Has it compiled unless the cache has it, and does not wait.
  void start(const Call& call, Want want, Seconds cost);
  /// From the local cache and the seeds alone. Throws as serve() does.
  std::optional<Answers> cached_answers(const Call& call);

  /// For a call that for_older_library() has changed: the recipe that makes its cubin of that one's PTX.
  SharedRecipe cubin_recipe(const Call& original, const Answers& older, const Device& device) const;

  const Workspace& workspace() const { return workspace_; }

 private:
  class Library;
  /// Where a walk along a call's chain has got to.
  struct Position {
    CacheKey key;
    std::optional<Outcome> fitting;
    Seconds cost{};
    std::vector<CacheKey> passed;

    void move_on(Hash128 state);
  };

  const Library& library_of(const Call& call) KPK_EXCLUDES(mutex_);
  Position first_position(const Call& call);
  void walk(const Call& call, Position& position);
  SharedRecipe recipe_for(const Call& call, CacheKey key, Effort effort, Seconds cost);

  const Workspace& workspace_;
  FileStates files_;
  std::atomic<uint64_t> served_ = 0;

  Mutex mutex_;
  std::map<std::pair<std::string, FileStamp>, std::unique_ptr<const Library>> libraries_ KPK_GUARDED_BY(mutex_);
};

/// "k.cu", for messages.
std::string label_of(const Call& call);

}  // namespace kpk::nvrtc
