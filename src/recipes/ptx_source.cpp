#include "recipes/ptx_source.hpp"

#include "os/mapping.hpp"
#include "package/link_set.hpp"
#include "package/pack.hpp"
#include "ptx/split.hpp"

namespace kpk {

PtxSource::PtxSource(Engine& engine, Image image, std::optional<Hash128> stored_hash)
    : engine_(engine), image_(std::move(image)) {
  if (stored_hash) plan_key_ = CacheKey::of({"plan", cat(ptx::kSplitterVersion), stored_hash->hex()});
}

ptx::Plan PtxSource::find_plan(Afterwards afterwards) {
  if (!plan_key_) return plan_of(image_);
  const CacheKey key = *plan_key_;
  if (const auto entry = engine_.store().cache().find(key)) {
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
  engine_.store().put(key, ptx::encode_plan(plan), Clock::now() - start, Cache::Cost::kSlight);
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
  if (plan_key_) engine_.store().note_use(*plan_key_, WorkingSet::kPlans);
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
  const ptx::Plan& cuts = known_plan(Afterwards::kFreeText);
  texts->unit = ptx::compiler_input(*texts->module, cuts, cuts.units[unit]);
  return {texts->unit, texts};
}

SharedBytes PtxSource::read_link(Hash128 hash, const std::vector<ptx::Slice>& slices) {
  Lock lock(decode_mutex_);
  std::shared_ptr<const std::string> clean = text_.lock();
  lock.unlock();
  // The pieces of a program's link are compressed one by one, and those of a package's together.
  if (!clean && (slices.empty() || image_.code.encoding != Encoding::kRaw)) clean = text();
  free_text();
  if (slices.empty()) return {*clean, clean};

  const std::vector<Image> pieces = pieces_of(clean ? SharedBytes{*clean, clean} : image_.code.verify());
  const auto text_of = [&](size_t piece) {
    return clean ? SharedBytes{c_string_at(pieces[piece].code.stored.view, 0)} : piece_text(piece, pieces[piece]);
  };
  std::string set = cut_link_set(pieces, slices, text_of);
  if (hash128(set) != hash) fail(ErrorKind::kFormat, "the PTX does not match its plan; build the package again");
  return SharedBytes::own(std::move(set));
}

SharedBytes PtxSource::piece_text(size_t number, const Image& piece) {
  Lock lock(decode_mutex_);
  std::shared_ptr<const std::string> text = piece_texts_[number].lock();
  lock.unlock();
  if (!text) text = std::make_shared<const std::string>(piece.read_ptx());
  lock.lock();
  piece_texts_[number] = text;
  lock.unlock();
  engine_.keep_while_busy(text);
  return {*text, text};
}

std::shared_ptr<const std::string> PtxSource::text() {
  Lock lock(decode_mutex_);
  std::shared_ptr<const std::string> text = text_.lock();
  if (!text) {
    text = std::make_shared<const std::string>(image_.read_ptx());
    text_ = text;
  }
  lock.unlock();
  engine_.keep_while_busy(text);
  return text;
}

std::shared_ptr<PtxSource> PtxSources::source_for(Image image) {
  if (image.has_current_plan()) return std::make_shared<PtxSource>(engine_, image, std::nullopt);
  const SharedBytes stored = snapshot(image.code.stored);
  // The file could change before the text is read, which would then be cached under the hash of another.
  if (is_mapped(image.code.stored) && !image.code.checksum) image.code.checksum = checksum(stored.view);
  // Some options change the plan, so the same text with those is another source.
  const Hash128 hash = hash128(cat(hash128(stored.view).hex(), ptx::whole_module_option(image.options)));
  // Borrowed bytes go away with their package, so nobody else may come to rely on them.
  if (!image.code.stored.owner) return std::make_shared<PtxSource>(engine_, image, hash);
  const Lock lock(mutex_);
  std::shared_ptr<PtxSource> source = by_hash_[hash].lock();
  if (!source) {
    source = std::make_shared<PtxSource>(engine_, image, hash);
    by_hash_[hash] = source;
  }
  if (by_hash_.size() > sweep_at_) {
    std::erase_if(by_hash_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * by_hash_.size();
  }
  return source;
}

}  // namespace kpk
