#pragma once

#include "recipes/ptx_source.hpp"
#include "select/route.hpp"

namespace kpk {

/// What modules are turned into recipes with, and the owner of those recipes. A package has one, and so has the
/// adapter. Within one, identical units are compiled once. Thread-safe.
class Workspace {
 public:
  Workspace(Engine& engine, PtxSources& sources, Rules rules)
      : engine_(engine), sources_(sources), rules_(std::move(rules)) {}
  /// Drops queued work and waits for running compiles, which it asks to stop. Until then their text must stay readable.
  ~Workspace() { engine_.release(this); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  Engine& engine() const { return engine_; }
  const Log& log() const { return engine_.log(); }
  const Rules& rules() const { return rules_; }
  std::shared_ptr<PtxSource> source_for(Image image) const { return sources_.source_for(std::move(image)); }

  /// Whether its front expects to load code into each context, where that can be bound to shared variables.
  bool binds_variables() const { return binds_variables_; }
  void set_binds_variables(bool binds) { binds_variables_ = binds; }

  /// Makes it the recipe's owner. `ordinal` is the GPU that the code is for, or negative.
  SharedRecipe own(Recipe recipe, int ordinal) const {
    recipe.owner = this;
    recipe.ordinal = ordinal;
    return std::make_shared<const Recipe>(std::move(recipe));
  }

 private:
  Engine& engine_;
  PtxSources& sources_;
  const Rules rules_;
  std::atomic<bool> binds_variables_ = false;
};

}  // namespace kpk
