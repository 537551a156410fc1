#include "loader/ptx_source.hpp"

#include "loader/engine.hpp"
#include "package/pack.hpp"

namespace kpk {

PtxSource::PtxSource(Engine& engine, Image image, std::optional<Hash128> stored_hash)
    : engine_(engine), image_(std::move(image)) {
  if (stored_hash) plan_key_ = CacheKey::of({"plan", cat(ptx::kSplitterVersion), stored_hash->hex()});
}

ptx::Plan PtxSource::find_plan(Afterwards afterwards) {
  if (!plan_key_) return plan_of(image_);
  const CacheKey key = *plan_key_;
  if (const auto entry = engine_.cache().find(key)) {
    try {
      return ptx::decode_plan(decode_entry(*entry));
    } catch (const Error& error) {
      engine_.log().warn("ignoring a cached plan: ", error.what());
    }
  }
  const Span span(engine_.log().trace(), "scan", [&] { return cat(format_size(image_.code.size), " of PTX"); });
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<const std::string> module = text();
  ptx::Plan plan = make_plan(image_, *module);
  engine_.cache().store(key, encode_entry(key, ptx::encode_plan(plan), Clock::now() - start), Cache::Cost::kSlight);
  engine_.schedule_upkeep();
  const Lock lock(text_mutex_);
  if (afterwards == Afterwards::kKeepText) kept_text_ = module;
  return plan;
}

const ptx::Plan& PtxSource::known_plan(Afterwards afterwards) {
  const Lock lock(plan_mutex_);
  if (!plan_) plan_ = find_plan(afterwards);
  return *plan_;
}

const ptx::Plan& PtxSource::plan(Afterwards afterwards) {
  const ptx::Plan& known = known_plan(afterwards);
  if (plan_key_) engine_.note_use(*plan_key_, WorkingSet::kPlans);
  return known;
}

void PtxSource::free_text() {
  const Lock lock(text_mutex_);
  kept_text_.reset();
}

SharedBytes PtxSource::read(size_t unit) {
  struct Texts {
    std::shared_ptr<const std::string> module;
    std::string unit;
  };
  auto texts = std::make_shared<Texts>(Texts{text(), {}});
  free_text();
  if (image_.needs_link()) return {*texts->module, texts};  // These are fatbins, to which nothing may be added.
  const ptx::Plan& cuts = known_plan(Afterwards::kFreeText);
  texts->unit = ptx::compiler_input(*texts->module, cuts, cuts.units[unit]);
  return {texts->unit, texts};
}

std::shared_ptr<const std::string> PtxSource::text() {
  // Decoding a large module takes longer than compiling a small kernel of it.
  constexpr uint64_t kShareOfBudget = 16;
  constexpr uint64_t kMostKept = 512 * kMiB;
  Lock lock(decode_mutex_);
  std::shared_ptr<const std::string> text = text_.lock();
  if (!text) text_ = text = std::make_shared<const std::string>(image_.read_ptx());
  lock.unlock();
  engine_.scheduler().compute().keep_while_busy(text,
                                                std::min(engine_.settings().budget.memory / kShareOfBudget, kMostKept));
  return text;
}

}  // namespace kpk
