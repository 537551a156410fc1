// Gives the fatbins of one file SASS for more GPUs.
#pragma once

#include "ops/retarget_goal.hpp"
#include "rewrite/fatbin_edit.hpp"
#include "rewrite/host_file.hpp"

namespace kpk::ops {

class FileRetargeting {
 public:
  /// Decides what to compile. `name` is for messages. Throws if the file is damaged.
  FileRetargeting(std::string name, const SharedBytes& file, const RetargetGoal& goal, const Workspace& workspace,
                  const Steps& steps);
  ~FileRetargeting();

  const std::string& name() const { return name_; }
  Recipes recipes() const;

  /// Call it once their units are done. Empty if the file stays as it is.
  std::optional<Chunks> finish();
  /// Throws unless `copy`, which holds what finish() gave, has every image, and wrappers that lead to them.
  void read_back(const SharedBytes& copy) const;

  /// It is complete after finish(). Until then it has the gaps that are known without compiling.
  RetargetedFile summary() const;

 private:
  struct Plan;

  void attach_pieces();
  void plan(Plan& site) const;
  void add_recipe(Plan& site, Device device) const;
  void build(Plan& site) const;
  SharedBytes old_entry(const FatbinEntry& entry, const Plan& site, bool makes_room) const;
  void note_other_code(const Embedded& code);

  const std::string name_;
  const RetargetGoal& goal_;
  const Workspace& workspace_;
  const Steps& steps_;
  const std::unique_ptr<HostFile> host_;
  std::vector<Plan> plans_;
  std::vector<Gap> other_gaps_;
  size_t other_modules_ = 0;
};

/// The gaps of modules that cannot be rewritten at all, for the reason `why`.
std::vector<Gap> gaps_in(std::span<const Module> modules, const std::string& file, Host host, const RetargetGoal& goal,
                         std::string_view why);

}  // namespace kpk::ops
