#include "loader/unit_code.hpp"

#include <algorithm>
#include <utility>

#include "binary/fatbin.hpp"
#include "compiler/driver_compiler.hpp"

namespace kpk {
namespace {

UnitCode join_architectures(std::vector<Code> all) {
  UnitCode joined{.cubin = all[0].cubin};
  Fatbin entries;
  for (const Code& code : all) {
    entries.push_back({.kind = FatbinEntry::Kind::kSass, .arch = code.cubin.arch, .stored = code.bytes});
    joined.from_cache = joined.from_cache || code.from_cache;
  }
  joined.bytes = SharedBytes::own(all.size() == 1 ? std::move(all[0].bytes) : write_fatbin(entries));
  return joined;
}

/// For a unit that kpack does not compile.
UnitCode stored_code(const RoutedModule& module, size_t unit) {
  const Image& image = module.image();
  if (module.spec().is_driver_jit) {
    PtxSource& source = *module.source();
    return {SharedBytes::own(module.is_cut() ? wrap_for_driver(source.read(unit).view, image.options)
                                             : wrap_for_driver(*source.text(), image.options))};
  }
  // The driver is given no length, so the bytes are checked here.
  return with_context(printable(module.module().name), [&] {
    UnitCode stored{image.code.read_shared()};
    if (image.kind == Image::Kind::kFatbin) read_fatbin(stored.bytes.view);
    if (image.kind == Image::Kind::kSass) stored.cubin = read_cubin(stored.bytes.view);
    return stored;
  });
}

}  // namespace

UnitCode wait_for_code(Engine& engine, const Recipes& recipes) {
  std::vector<Code> all;
  for (Ticket& ticket : engine.request(recipes, Priority::kDemand)) all.push_back(*ticket.wait());
  return join_architectures(std::move(all));
}

std::vector<Ticket> request_all(const RoutedModule& module) {
  Recipes all;
  for (size_t unit = 0; unit < module.unit_count(); ++unit)
    std::ranges::copy(module.recipes(unit), std::back_inserter(all));
  return module.workspace().engine().request(all, Priority::kNeeded);
}

CodeRequest::CodeRequest(Front& front, const RoutedModule& module, size_t unit, std::shared_ptr<Guessable> guessable,
                         Intent intent)
    : front_(front), module_(module), unit_(unit), recipes_(module.recipes(unit)), guessable_(std::move(guessable)) {
  Engine& engine = front.loader.engine();
  // A profile or a warm-up that has foreseen this unit has foreseen the next ones too, and guesses would only slow
  // them.
  if (guessable_ && engine.inspect(*recipes_[0]).is_foreseen) guessable_ = nullptr;
  tickets_ = engine.request(recipes_, Priority::kDemand, intent);
}

std::optional<UnitCode> CodeRequest::wait(Deadline deadline) {
  if (recipes_.empty()) return stored_code(module_, unit_);
  // A unit that comes from the remote cache never gets this far, and so causes no guess.
  const std::function<void()> start_guessing = [this] {
    if (guessable_) guessing_ = front_.guesser.note_wait(std::exchange(guessable_, nullptr), recipes_[0]);
  };
  std::vector<Code> all;
  for (Ticket& ticket : tickets_) {
    std::optional<Code> code = ticket.wait(deadline, guessable_ && all.empty() ? start_guessing : nullptr);
    if (!code) return std::nullopt;
    all.push_back(std::move(*code));
  }
  guessing_ = nullptr;
  module_.source()->free_text();
  return join_architectures(std::move(all));
}

void CodeRequest::reject_cached() {
  for (Ticket& ticket : tickets_) ticket.reject_cached();
}

}  // namespace kpk
