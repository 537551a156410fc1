#pragma once

#include <deque>
#include <set>

#include "loader/guess.hpp"
#include "loader/guess_queue.hpp"

namespace kpk {

class Guessable;
class JobTable;

/// While a look-up waits for a compile that nobody foresaw, has idle cores compile the kernels that the program is
/// likeliest to ask for next. The application's threads only tell it what happens, and a task of its own does the rest.
/// Thread-safe.
class Guesser {
 public:
  /// The modules of the library or package that holds the named one. It is called on an executor.
  using ListModules = std::function<std::vector<Module>(const std::string& module)>;

  Guesser(JobTable& table, ListModules list_modules);

  /// The program has looked up a kernel of `module`, which is guessed in for as long as the caller keeps it.
  void note_use(const std::shared_ptr<Guessable>& module, std::string_view kernel) KPK_EXCLUDES(schedule_mutex);

  /// Guesses start for as long as one of these lives. Those that are compiling by then are left to finish.
  class Waiting {
   public:
    /// `job` is prepared and wanted. Returns once it is compiling or over, so that a remote hit causes no guess.
    Waiting(Guesser& guesser, const std::shared_ptr<Guessable>& module, const Job& job) KPK_EXCLUDES(schedule_mutex);
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    Guesser* guesser_ = nullptr;
  };

  /// Ends its tasks for good, and waits for those that are running.
  void close() KPK_REQUIRES(schedule_mutex);

 private:
  /// The look-up that has begun to wait last.
  struct Awaited {
    std::weak_ptr<Guessable> module;
    double seconds = 0;
    bool can_kill = false;  ///< Its compiler runs in another process, so a guess holds up neither exit nor fork.
  };
  using Modules = std::vector<std::shared_ptr<Guessable>>;

  void request_update() KPK_REQUIRES(schedule_mutex);
  void submit(std::shared_ptr<Task> task, std::function<void()> run) KPK_REQUIRES(schedule_mutex);
  void keep_up_to_date() KPK_EXCLUDES(schedule_mutex);
  void update() KPK_EXCLUDES(schedule_mutex);
  void survey(const Guessable& module) KPK_EXCLUDES(schedule_mutex);
  std::vector<Guess> choose(const Modules& modules, size_t in_use, const Awaited& awaited, bool guesses_widely);

  JobTable& table_;
  Engine& engine_;
  const ListModules list_modules_;

  std::set<std::weak_ptr<Guessable>, std::owner_less<>> in_use_ KPK_GUARDED_BY(schedule_mutex);
  Modules surveyed_ KPK_GUARDED_BY(schedule_mutex);
  std::deque<std::string> new_uses_ KPK_GUARDED_BY(schedule_mutex);
  Awaited awaited_ KPK_GUARDED_BY(schedule_mutex);
  unsigned waiting_ KPK_GUARDED_BY(schedule_mutex) = 0;
  unsigned allowance_ KPK_GUARDED_BY(schedule_mutex) = 0;  ///< How many more guesses this wait may cause.
  double seconds_awaited_ KPK_GUARDED_BY(schedule_mutex) = 0;
  size_t sweep_at_ KPK_GUARDED_BY(schedule_mutex) = 0;
  std::set<std::shared_ptr<Task>> tasks_ KPK_GUARDED_BY(schedule_mutex);
  bool is_updating_ KPK_GUARDED_BY(schedule_mutex) = false;
  bool is_outdated_ KPK_GUARDED_BY(schedule_mutex) = false;
  bool is_closed_ KPK_GUARDED_BY(schedule_mutex) = false;

  // Only update() uses these, and it runs on one thread at a time.
  std::vector<Instance> used_;
  GuessQueue queue_;
  std::set<std::string> listed_;
  uint64_t bytes_surveyed_ = 0;
};

}  // namespace kpk
