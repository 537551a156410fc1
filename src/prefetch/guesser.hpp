// While a look-up waits for a compile that nobody foresaw, idle cores compile the kernels that the program is likeliest
// to ask for next.
//
// The application's threads only say what happens: a kernel has been looked up, a wait has begun or ended. Each wait
// triggers one chore, which ranks the kernels anew and replaces the queue of guesses. Once nobody waits, the guesses
// that have not started are dropped.
#pragma once

#include <deque>
#include <list>
#include <set>

#include "engine/chore.hpp"
#include "prefetch/guess_queue.hpp"
#include "prefetch/guessable.hpp"

namespace kpk {

/// Thread-safe.
class Guesser {
 public:
  /// The modules of the library or package that holds the named one. It is called on an executor.
  using ListModules = std::function<std::vector<Module>(const std::string& module)>;

  /// `most_guesses` is for each look-up; empty leaves that to the guesser. Without `list_modules`, only the modules in
  /// use are guessed in.
  Guesser(const Workspace& workspace, std::optional<unsigned> most_guesses, ListModules list_modules);
  /// Waits for its running tasks.
  ~Guesser();
  Guesser(const Guesser&) = delete;
  Guesser& operator=(const Guesser&) = delete;

  /// Null if look-ups in the module are to cause no guess.
  std::shared_ptr<Guessable> guessable_for(const RoutedModule& module) const;

  /// The program has looked up a kernel of `module`, which is guessed in for as long as the caller keeps it.
  void note_use(const std::shared_ptr<Guessable>& module, std::string_view kernel) KPK_EXCLUDES(mutex_);

  /// A look-up waits for `awaited`, which is compiling. Guesses start until that is over or the hold ends, and those
  /// that are compiling by then are left to finish.
  [[nodiscard]] Hold note_wait(const std::shared_ptr<Guessable>& module, const SharedRecipe& awaited)
      KPK_EXCLUDES(mutex_);

 private:
  /// The look-up that has begun to wait last.
  struct Awaited {
    std::weak_ptr<Guessable> module;
    double seconds = 0;
    bool can_kill = false;  ///< Its compiler runs in another process, so a guess holds up neither exit nor fork.
  };
  using Modules = std::vector<std::shared_ptr<Guessable>>;

  bool is_anybody_waiting() const KPK_REQUIRES(mutex_);
  bool take_allowance(bool is_new) KPK_EXCLUDES(mutex_);
  void update() KPK_EXCLUDES(mutex_);
  void survey(const Guessable& module) KPK_EXCLUDES(mutex_);
  std::vector<Guess> choose(const Modules& modules, size_t in_use, const Awaited& awaited, bool guesses_widely) const;

  const Workspace& workspace_;
  Engine& engine_;
  const std::optional<unsigned> most_guesses_;
  const ListModules list_modules_;

  Mutex mutex_;
  std::set<std::weak_ptr<Guessable>, std::owner_less<>> in_use_ KPK_GUARDED_BY(mutex_);
  size_t sweep_at_ KPK_GUARDED_BY(mutex_) = 0;
  Modules surveyed_ KPK_GUARDED_BY(mutex_);
  std::deque<std::string> new_uses_ KPK_GUARDED_BY(mutex_);
  std::list<SharedRecipe> waits_ KPK_GUARDED_BY(mutex_);
  Awaited awaited_ KPK_GUARDED_BY(mutex_);
  unsigned allowance_ KPK_GUARDED_BY(mutex_) = 0;  ///< How many more guesses this wait may cause.
  double seconds_awaited_ KPK_GUARDED_BY(mutex_) = 0;

  // Only update() uses these, and it runs on one thread at a time.
  std::vector<Instance> used_;
  GuessQueue queue_;
  std::set<std::string> listed_;
  uint64_t bytes_surveyed_ = 0;

  Chore updating_;
};

}  // namespace kpk
