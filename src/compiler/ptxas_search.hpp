#pragma once

#include <list>
#include <set>

#include "base/log.hpp"
#include "compiler/ptxas_program.hpp"

namespace kpk {

/// The ptxas programs that one loader knows of. Each list is made at its first use, so a process that the linked
/// compiler suits never searches. A shortage is thrown, so that no list lacks a program for good. Thread-safe.
class PtxasSearch {
 public:
  using Programs = std::list<PtxasProgram>;

  /// `setting` is KPACK_PTXAS: a path or a name on PATH, "auto" or "none". `seeds` are folders.
  PtxasSearch(std::string setting, std::vector<std::string> seeds, Log log);
  ~PtxasSearch();
  PtxasSearch(const PtxasSearch&) = delete;
  PtxasSearch& operator=(const PtxasSearch&) = delete;

  /// The one that the setting names. Null if there is none, or after a warning if it does not work.
  const PtxasProgram* named() const;
  /// Those of toolkits and wheels, the newest first.
  const Programs& installed() const;
  /// For PTX that nothing else can read: those that ship with kpack, and those that other wheels carry for their own
  /// use. The newest come first.
  const Programs& in_reserve() const;
  /// Whether the user has ruled out all programs.
  bool is_off() const { return setting_ == "none"; }
  /// Those that have made the seeds, with nvPTXCompiler where kpack cannot have that. They have no path.
  const Programs& of_seeds() const;

 private:
  void add_programs(const std::set<std::string>& paths, Programs& programs) const;

  const std::string setting_;
  const std::vector<std::string> seeds_;
  const Log log_;
  mutable std::atomic<const Programs*> named_ = nullptr;
  mutable std::atomic<const Programs*> installed_ = nullptr;
  mutable std::atomic<const Programs*> in_reserve_ = nullptr;
  mutable std::atomic<const Programs*> of_seeds_ = nullptr;
};

}  // namespace kpk
