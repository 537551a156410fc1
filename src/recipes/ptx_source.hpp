#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/hash.hpp"
#include "engine/engine.hpp"
#include "os/mutex.hpp"
#include "package/module.hpp"
#include "ptx/plan.hpp"

namespace kpk {

/// Cuts units from a PTX image. The compiles share the decoded module, and the executor keeps a few such modules
/// for as long as it has work. Thread-safe.
class PtxSource {
 public:
  /// `stored_hash` is of the image as it is stored, and empty if the image carries its plan.
  PtxSource(Engine& engine, Image image, std::optional<Hash128> stored_hash);

  enum class Afterwards {
    kFreeText,
    kKeepText,  ///< If the PTX has to be scanned, a compile follows at once. It lasts until read() or free_text().
  };
  /// The image's own plan if it has a current one. Otherwise the PTX is scanned once, and the cache keeps the plan.
  /// That entry joins the program's working set.
  const ptx::Plan& plan(Afterwards afterwards = Afterwards::kFreeText);
  /// The same for a module that the program may never use, so that other replicas do not fetch the plan ahead.
  const ptx::Plan& plan_for_guesses() { return known_plan(Afterwards::kFreeText); }
  void free_text();

  /// The text to compile for a unit of plan().
  SharedBytes read(size_t unit);
  /// The link set to compile for a unit of a device link. It decodes only the pieces that the unit has a slice of.
  SharedBytes read_link(Hash128 hash, const std::vector<ptx::Slice>& slices);
  /// The whole module, clean.
  std::shared_ptr<const std::string> text();

 private:
  const ptx::Plan& known_plan(Afterwards afterwards);
  ptx::Plan find_plan(Afterwards afterwards);
  SharedBytes piece_text(size_t number, const Image& piece);

  Engine& engine_;
  const Image image_;
  std::optional<CacheKey> plan_key_;

  Mutex plan_mutex_;
  std::optional<ptx::Plan> plan_ KPK_GUARDED_BY(plan_mutex_);  ///< It is set once.

  Mutex decode_mutex_;
  std::weak_ptr<const std::string> text_ KPK_GUARDED_BY(decode_mutex_);
  std::map<size_t, std::weak_ptr<const std::string>> piece_texts_ KPK_GUARDED_BY(decode_mutex_);

  Mutex text_mutex_;
  std::shared_ptr<const std::string> kept_text_ KPK_GUARDED_BY(text_mutex_);
};

/// Has those who use the same foreign image at the same time share one source, and so scan it once. Thread-safe.
class PtxSources {
 public:
  explicit PtxSources(Engine& engine) : engine_(engine) {}

  std::shared_ptr<PtxSource> source_for(Image image);

 private:
  Engine& engine_;
  Mutex mutex_;
  std::map<Hash128, std::weak_ptr<PtxSource>> by_hash_ KPK_GUARDED_BY(mutex_);
  size_t sweep_at_ KPK_GUARDED_BY(mutex_) = 0;
};

}  // namespace kpk
