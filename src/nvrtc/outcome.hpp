// What has come of a call, and under which conditions it would come again.
//
// A call's key leaves out its *places*: the absolute folders of -I, the folder and the base of an absolute name, and
// the working folder. Those often change while nothing else does, as with a temporary file or a moved install. The
// outcome then lists each path that NVRTC looked at, from the place that it lies in, and the places that have reached
// the code. It fits a call if all those are as they were.
#pragma once

#include <functional>

#include "nvrtc/file_states.hpp"
#include "nvrtc/options.hpp"

namespace kpk::nvrtc {

/// NVRTC's results for success, and for a fault in the source. No other is sure to come again.
constexpr int kSuccess = 0;
constexpr int kCompileError = 6;

/// What the getters give, in the order of kOutputNames.
enum Output : size_t { kPtx, kCubin, kLtoIr, kNvvm, kOptixIr, kLog, kOutputCount };
/// As in nvrtcGetPTX and nvrtcGetPTXSize.
constexpr std::array<std::string_view, kOutputCount> kOutputNames{"PTX",  "CUBIN",   "LTOIR",
                                                                  "NVVM", "OptiXIR", "ProgramLog"};

/// A function's result, and the bytes that it gives.
struct Answer {
  int result = kSuccess;
  std::string bytes;
  bool operator==(const Answer&) const = default;
};

struct Answers {
  int result = kSuccess;
  std::array<Answer, kOutputCount> outputs;
  std::vector<Answer> lowered_names;  ///< For each of the call's expressions.
  int for_other_expression = 0;       ///< Of nvrtcGetLoweredName.
  int for_late_expression = 0;        ///< Of nvrtcAddNameExpression.
  bool operator==(const Answers&) const = default;
};

class Places {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  explicit Places(const Call& call);

  // Each is a number in values(). The first two are empty unless the name is absolute.
  static constexpr uint32_t kNameFolder = 0;
  static constexpr uint32_t kNameBase = 1;
  static constexpr uint32_t kWorkingFolder = 2;
  static constexpr uint32_t kFirstInclude = 3;

  const std::vector<std::string>& values() const { return values_; }
  /// Whether NVRTC looks for headers there.
  bool is_searched(uint32_t place) const {
    return place >= kFirstInclude || (place == kNameFolder && !values_[kNameFolder].empty());
  }
  /// The call that they are of, with these in their stead.
  Call replace(Call call, const std::vector<std::string>& others) const;

 private:
  std::vector<std::string> values_;
  std::vector<Options::Value> includes_;
};

/// A path that NVRTC has looked at.
struct Lookup {
  uint32_t place = Places::kNone;
  std::string rest;  ///< What follows the place. Without one, the path as NVRTC gave it.
  bool is_read = false;
};

struct Outcome {
  /// A stretch of the log, which is followed by a place.
  struct LogPart {
    std::string text;
    uint32_t place = Places::kNone;
    bool operator==(const LogPart&) const = default;
  };

  std::vector<Lookup> lookups;
  std::vector<uint32_t> pinned;  ///< The places that must stay the same.
  Hash128 state;                 ///< What state_for() gave for the call that was compiled.

  std::string why_not;  ///< If there is a reason, the program's own NVRTC must compile, and there are no answers.
  Answers answers;      ///< Without the log's bytes.
  std::vector<LogPart> log;

  /// Gets a path as NVRTC would give it, and whether its contents matter.
  using Look = std::function<FileState(const std::string&, bool)>;
  /// Sums up the conditions for `call`, as `look` finds them.
  Hash128 state_for(const Call& call, const Look& look) const;
  /// As they are now.
  Hash128 state_for(const Call& call, FileStates& files) const;
  Answers answers_for(const Call& call) const;
};

/// Names all of a call that no outcome can be used without, apart from its library.
Hash128 hash_of_call(const Call& call);

/// The same with its library, GPU and folders of headers. Calls that differ only in a temporary name are recorded once.
Hash128 identity_in_recording(const Call& call);

std::string encode_outcome(const Outcome& outcome);
/// Throws if the bytes are damaged.
Outcome decode_outcome(std::string_view bytes);

}  // namespace kpk::nvrtc
