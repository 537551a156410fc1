#pragma once

#include <array>

#include "binary/cubin.hpp"
#include "loader/engine.hpp"

namespace kpk {

/// Compiler::prepare(), and what the scheduler must do after the first call.
void prepare_compiler(const Compiler& compiler, Arch target, int ordinal);

/// Has one unit's cubin produced on the executors: it looks in the local cache, then in the remote one, and then
/// compiles. For a device link it first has a job of its own compile each piece. It runs at the highest priority at
/// which anybody wants it, and not at all while nobody does. Thread-safe.
class Job : public std::enable_shared_from_this<Job> {
 public:
  /// What happens to a running compile that nobody wants any more.
  enum class Unwanted { kFinish, kStop };

  struct Result {
    std::string bytes;
    Cubin cubin;
    bool from_cache = false;
  };

  /// `ordinal` is the GPU that the code is for, or negative.
  Job(Engine& engine, UnitSpec unit, int ordinal = -1);

  /// Does what the executors must not, because it takes the dynamic linker's lock and the thread that waits for them
  /// may be inside dlopen. Call it on a thread of the application's before want(). wait() and poll() do so themselves.
  void prepare() KPK_EXCLUDES(schedule_mutex);
  bool is_prepared() const;
  /// Adds the unit to the working set, as wait() does.
  void note_use();

  /// Each want() is undone by one unwant() with the same priority. After a transient failure, want() tries again.
  void want(Priority priority) KPK_REQUIRES(schedule_mutex);
  void unwant(Priority priority, Unwanted running) KPK_REQUIRES(schedule_mutex);
  /// The same for the Guesser's one want, in the background. A guess does not give way to a busy program.
  void want_as_guess() KPK_REQUIRES(schedule_mutex);
  void unwant_as_guess(Unwanted running) KPK_REQUIRES(schedule_mutex);
  bool is_guess() const KPK_REQUIRES(schedule_mutex) { return is_guess_; }
  /// From now on it does not give way to a busy program, even in the background.
  void expect_use() KPK_REQUIRES(schedule_mutex) { is_expected_ = true; }

  /// Reads the local cache on the calling thread, so that a hit starts no other. Throws the unit's error.
  Result wait() KPK_EXCLUDES(schedule_mutex);
  /// Whether wait() would return at once. If not, the job jumps the queue. A transient failure is thrown once.
  bool poll() KPK_EXCLUDES(schedule_mutex);

  /// For when the driver refuses a cubin that came from a cache: the next wait() compiles it.
  void distrust_cache() KPK_EXCLUDES(schedule_mutex);

  /// Whether no compile would be needed, by a quick look or by checking the whole entry.
  bool seems_available();
  bool is_available() { return entry() || read_local(); }
  bool came_from_cache() KPK_EXCLUDES(schedule_mutex);
  /// Null until it has succeeded.
  Entry entry() KPK_EXCLUDES(schedule_mutex);
  /// Whether it is neither queued nor running.
  bool is_idle() const KPK_REQUIRES(schedule_mutex);
  /// Whether wait() would no longer wait.
  bool is_over() const KPK_REQUIRES(schedule_mutex) { return status_->finished() || is_closed_; }
  /// Whether its compiler runs in another process.
  bool is_isolated() const;
  /// With its pieces, if it has any.
  double predicted_seconds() const { return status_->predicted_seconds + unit_.pieces_seconds; }

  /// Ends all work for good. The unit's text must stay readable until the job is idle.
  void close() KPK_REQUIRES(schedule_mutex);

  const std::shared_ptr<UnitStatus>& status() const { return status_; }

 private:
  using State = UnitStatus::State;
  enum class Stage { kLocal, kRemote, kListPieces, kCompile };
  struct Attempt;

  std::optional<Priority> wanted() const KPK_REQUIRES(schedule_mutex);
  void mark_needed(Priority priority) KPK_REQUIRES(schedule_mutex);
  bool needs_compiler_here() const;
  Stage first_stage_of_compile() const { return unit_.list_pieces ? Stage::kListPieces : Stage::kCompile; }
  bool awaits_pieces() KPK_REQUIRES(schedule_mutex);
  void cancel_attempts() KPK_REQUIRES(schedule_mutex);
  void reschedule() KPK_REQUIRES(schedule_mutex);
  bool raise_attempt(Priority priority) KPK_REQUIRES(schedule_mutex);
  void submit(Priority priority) KPK_REQUIRES(schedule_mutex);
  void finish(State state, Entry entry, std::optional<Error> error = {}) KPK_REQUIRES(schedule_mutex);

  void run(Attempt& attempt, Worker& worker) KPK_EXCLUDES(schedule_mutex);
  bool read_local() KPK_EXCLUDES(schedule_mutex);
  bool accept(Stage stage, const Entry& entry) KPK_EXCLUDES(schedule_mutex);
  void list_pieces() KPK_EXCLUDES(schedule_mutex);
  SharedBytes read_pieces() KPK_EXCLUDES(schedule_mutex);
  void compile(Attempt& attempt, Worker& worker) KPK_EXCLUDES(schedule_mutex);

  Engine& engine_;
  const UnitSpec unit_;
  const int ordinal_;
  const std::shared_ptr<UnitStatus> status_;
  std::atomic<bool> trusts_cache_ = true;

  Stage stage_ KPK_GUARDED_BY(schedule_mutex) = Stage::kLocal;
  std::array<unsigned, kPriorityCount> wants_ KPK_GUARDED_BY(schedule_mutex){};
  /// Usually one or none. See raise_attempt() for the second.
  std::vector<std::shared_ptr<Attempt>> attempts_ KPK_GUARDED_BY(schedule_mutex);
  std::vector<std::shared_ptr<Job>> pieces_ KPK_GUARDED_BY(schedule_mutex);
  std::optional<Priority> pieces_priority_ KPK_GUARDED_BY(schedule_mutex);  ///< At which this job wants them.
  std::weak_ptr<Job> link_ KPK_GUARDED_BY(schedule_mutex);                  ///< The job whose piece this is.
  /// Compressed, and kept so that nothing depends on reading the cache again.
  Entry entry_ KPK_GUARDED_BY(schedule_mutex);
  uint64_t order_ KPK_GUARDED_BY(schedule_mutex) = 0;
  LeaseWait lease_wait_ KPK_GUARDED_BY(schedule_mutex);
  bool is_expected_ KPK_GUARDED_BY(schedule_mutex) = false;
  bool is_guess_ KPK_GUARDED_BY(schedule_mutex) = false;
  bool is_polled_ KPK_GUARDED_BY(schedule_mutex) = false;
  bool is_closed_ KPK_GUARDED_BY(schedule_mutex) = false;
};

using Jobs = std::vector<std::shared_ptr<Job>>;

/// Wants jobs for as long as it lives. Those that are compiling by then are left to finish. Not thread-safe.
class Wants {
 public:
  enum class Use { kSoon, kLater };

  explicit Wants(Use use = Use::kSoon) : use_(use) {}
  ~Wants();
  Wants(const Wants&) = delete;
  Wants& operator=(const Wants&) = delete;

  /// For jobs that are all needed before anything can go on. The longest start first, so that none ends long after the
  /// others.
  void add_longest_first(Jobs jobs) KPK_EXCLUDES(schedule_mutex);
  /// Prepares the jobs that are not, so an executor may give it only those that are prepared or available.
  void add(const Jobs& jobs, Priority priority) KPK_EXCLUDES(schedule_mutex);

 private:
  Use use_;
  std::vector<std::pair<std::shared_ptr<Job>, Priority>> wanted_;
};

}  // namespace kpk
