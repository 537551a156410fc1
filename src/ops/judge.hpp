// What happens when code starts on a GPU: to each module, to each library, and so to all that was surveyed.
//
// `explain` shows these verdicts, and `check` fails on them. Code in a package, or in a program that links the adapter,
// is judged as kpack loads it, and any other as the driver does.
#pragma once

#include "ops/estimate.hpp"

namespace kpk::ops {

/// A stall that is likely to be shorter counts as none.
constexpr double kLeastStallSeconds = 1;

struct ModuleVerdict {
  enum class Kind {
    kHasSass,
    kCompiled,
    kNeedsKpack,  ///< The driver cannot read an image that kpack can.
    kNoImage,
    kForOtherGpus,  ///< It has no image, and its library will not load it.
    kOpaque,        ///< Only the driver can tell.
  };

  Kind kind = Kind::kHasSass;
  Choice choice;
  bool is_loaded_by_kpack = false;

  bool needs_compiler() const { return kind == Kind::kCompiled || kind == Kind::kNeedsKpack; }
};

/// For how many seconds the driver would compile.
struct Stall {
  double least = 0;
  double likely = 0;
  double most = 0;
};

/// Of one library, or of all.
struct Outlook {
  /// From the best to the worst.
  enum class Kind { kRunsAtOnce, kUnknown, kStalls, kCannotRun };

  Kind kind = Kind::kRunsAtOnce;
  std::string summary;  ///< In one line, as in "runs at once."
  std::optional<Stall> driver_stall;
  double kpack_seconds = 0;  ///< The likely stall if kpack loads it all.
  double seconds = 0;        ///< The likely stall as it is.
  size_t modules_for_other_gpus = 0;
};

struct LibraryVerdict : Outlook {
  size_t file = 0;
  std::optional<std::string> wrong_host;  ///< Why it cannot run on the kind of machine that the GPU is in.
  std::string advice;                     ///< What to try before changing it, or empty.
};

struct Verdict : Outlook {
  Gpu gpu;
  std::vector<ModuleVerdict> modules;     ///< In the survey's order.
  std::vector<LibraryVerdict> libraries;  ///< The same.
  ColdStart start;                        ///< Empty without an estimator.
};

/// With no estimator, whatever has to be compiled counts as a stall. `rules` are for code that kpack loads.
Verdict judge(const Survey& survey, const Gpu& gpu, const Rules& rules, const Loader& loader, Estimator* estimator);

/// For a module of kind kNoImage or kNeedsKpack: why, and the remedy.
std::string explain_gap(const Survey& survey, size_t module, const Device& device, const Rules& rules);

/// "libfoo.so (foo-1.2)".
std::string describe_library(const Survey::File& file);

}  // namespace kpk::ops
