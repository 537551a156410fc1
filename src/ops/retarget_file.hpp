// Gives the fatbins of one file SASS for more GPUs.
#pragma once

#include "arch/arch_list.hpp"
#include "loader/loader.hpp"
#include "ops/retarget.hpp"
#include "rewrite/fatbin_edit.hpp"
#include "rewrite/host_file.hpp"

namespace kpk::ops {

/// What the user has asked for.
struct RetargetGoal {
  std::vector<Device> devices;
  Rules rules;
  ArchList drop;
  bool drops_other_sass = false;  ///< All that none of the devices runs.
  Encoding encoding = Encoding::kZstd;
};

class FileRetargeting {
 public:
  /// Decides what to compile. `name` is for messages. Throws if the file is damaged.
  FileRetargeting(std::string name, const SharedBytes& file, const RetargetGoal& goal, Loader& loader,
                  const Workspace& workspace, const Steps& steps);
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
  void add_recipe(Plan& site, const Device& device) const;
  void build(Plan& site) const;
  void note_other_code(const Embedded& code);

  const std::string name_;
  const RetargetGoal& goal_;
  Loader& loader_;
  const Workspace& workspace_;
  const Steps& steps_;
  const std::unique_ptr<HostFile> host_;
  std::vector<Plan> plans_;
  std::vector<Gap> other_gaps_;
  size_t other_modules_ = 0;
};

/// The gaps of modules that cannot be rewritten at all, for the reason `why`.
std::vector<Gap> gaps_in(const std::vector<Module>& modules, const std::string& file, const RetargetGoal& goal,
                         std::string_view why);

}  // namespace kpk::ops
