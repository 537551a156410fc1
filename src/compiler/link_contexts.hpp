// The contexts in which the driver's compiler runs. It borrows the primary context of a GPU that the program uses.
// Where there is none it makes one, and keeps that only until its work is done.
#pragma once

#include <optional>

#include "driver/device.hpp"

namespace kpk {

/// Makes a context of the architecture current, for one compile. Throws if no GPU has that architecture.
class LinkContext {
 public:
  /// `preferred` is the GPU to use unless the program works on another. Without one, the last that was given counts.
  explicit LinkContext(Arch target, std::optional<int> preferred = {});
  ~LinkContext();
  LinkContext(const LinkContext&) = delete;
  LinkContext& operator=(const LinkContext&) = delete;

 private:
  void leave();

  ScopedRelaxedCapture relaxed_;
  std::optional<PrimaryContext> reference_;
  std::optional<ScopedContext> current_;
};

/// Releases the contexts that were made for compiles. A running compile has a reference of its own.
void release_link_contexts();

/// Waits for the driver's running compiles and lets no other start, so that the program can release or reset a primary
/// context with the effect that it would have without kpack.
class ScopedNoLinks {
 public:
  ScopedNoLinks();
  ~ScopedNoLinks();
  ScopedNoLinks(const ScopedNoLinks&) = delete;
  ScopedNoLinks& operator=(const ScopedNoLinks&) = delete;
};

}  // namespace kpk
