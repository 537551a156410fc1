// The contents of a package, or of any other file with CUDA code, as values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.hpp"
#include "base/bytes.hpp"
#include "binary/compression.hpp"
#include "ptx/plan.hpp"

namespace kpk {

/// Stored bytes, which are not touched until they are read.
struct Blob {
  Encoding encoding = Encoding::kRaw;
  SharedBytes stored;
  uint64_t size = 0;                 ///< Once decoded.
  std::optional<uint64_t> checksum;  ///< Of the stored bytes. Foreign files have none.

  std::shared_ptr<const Blob> base;  ///< Of a delta: another image of the module, which is no delta itself.

  static Blob raw(SharedBytes bytes);
  static Blob compress(std::string_view bytes, int level, Favour favour = Favour::kSize);
  /// `base_bytes` is what `base` reads as.
  static Blob delta(std::string_view bytes, const Blob& base, std::string_view base_bytes);

  /// These three throw if the bytes are damaged. The first returns the stored bytes that it has checked.
  SharedBytes verify() const;
  std::string read() const;
  SharedBytes read_shared() const;
};

/// A module as SASS for one architecture, or as PTX.
struct Image {
  /// The numbers are stored in packages. A newer kpack may add more.
  enum class Kind : uint32_t {
    kSass = 1,
    kPtx = 2,
    kLinkSet = 3,  ///< Relocatable PTX that needs a device link: a fatbin for each piece.
    kFatbin = 4,   ///< The module's whole fatbin, kept because it has an entry that only the driver can read.
  };

  Kind kind = Kind::kSass;
  Arch arch;
  /// 100 * major + minor: the ISA of PTX, or the toolkit that made SASS. 0 if unknown.
  /// Of a whole fatbin, the kind of its unknown entry.
  uint32_t version = 0;
  std::string options;  ///< For ptxas.
  Blob code;
  /// With kSplitterVersion here, `code` is clean PTX and `plan` is its plan.
  uint32_t splitter_version = 0;
  Blob plan;

  bool is_ptx() const { return kind == Kind::kPtx || needs_link(); }
  bool needs_link() const { return kind == Kind::kLinkSet; }
  /// Whether kpack can read the code: false for a whole fatbin, and for what a later kpack has added.
  bool is_known() const { return (is_ptx() || kind == Kind::kSass) && kpk::is_known(code.encoding); }
  bool has_current_plan() const { return splitter_version == ptx::kSplitterVersion; }
  /// "sm_90", "compute_80" or "fatbin".
  std::string name() const;
  /// Clean PTX, or the pieces of a link. Throws if the image is damaged.
  std::string read_ptx() const;
};

/// One translation unit.
struct Module {
  std::string name;
  std::vector<Image> images;
  /// Mangled names, from all of its images.
  std::vector<std::string> kernels;
  std::vector<std::string> variables;
  /// PTX for an older architecture than this number is not used.
  uint32_t minimum_ptx = 0;

  static constexpr uint32_t kNoPtx = UINT32_MAX;

  /// The image that only the driver can read, or null. The other images may then lack kernels, or be older than the
  /// code that the driver would choose, so none of them may be used.
  const Image* opaque_image() const;
};

struct Contents {
  std::vector<Module> modules;
  std::string profile;  ///< In the text format, or empty.
};

/// The kind of fatbin entry that `fatbinary --concat` writes.
constexpr uint32_t kConcatenatedCubins = 0x100;

/// What an opaque image has that kpack cannot read, as the object of "it holds".
std::string describe_unreadable(const Image& opaque);

/// "9.0" for 900.
std::string format_version(uint32_t version);

}  // namespace kpk
