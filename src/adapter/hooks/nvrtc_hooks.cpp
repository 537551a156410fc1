// NVRTC's functions as the program sees them.
//
// Every program is a real one, which NVRTC has made and has been told the name expressions of. So any call can be
// passed on at any time. Only where a compile has been served is the real program left uncompiled, and its getters are
// answered here.
#include "adapter/hooks/nvrtc_hooks.hpp"

#include <algorithm>
#include <cstring>

#include "adapter/adapter.hpp"
#include "base/once.hpp"

namespace kpk::adapter {
namespace {

constexpr int kNvrtcOutOfMemory = 1;

/// NVRTC lets only one thread at a time use a program.
struct TrackedProgram {
  nvrtc::Call call;
  bool is_passed_on = false;  ///< It has a callback, or has been compiled before.
  std::optional<nvrtc::Answers> answers;
};

class TrackedPrograms {
 public:
  static TrackedPrograms& of_process() {
    return *make_once([] { return new TrackedPrograms; });
  }

  std::shared_ptr<TrackedProgram> find(const void* handle) {
    const Lock lock(mutex_);
    const auto found = programs_.find(handle);
    return found != programs_.end() ? found->second : nullptr;
  }
  void add(const void* handle, std::shared_ptr<TrackedProgram> program) {
    const Lock lock(mutex_);
    programs_[handle] = std::move(program);
  }
  void remove(const void* handle) {
    const Lock lock(mutex_);
    programs_.erase(handle);
  }

 private:
  Mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<TrackedProgram>> programs_ KPK_GUARDED_BY(mutex_);
};

template <class Type>
Type argument(const NvrtcRequest& request, size_t number) {
  if constexpr (std::is_pointer_v<Type>) {
    return static_cast<Type>(request.arguments[number]);
  } else {
    return static_cast<Type>(reinterpret_cast<intptr_t>(request.arguments[number]));
  }
}

/// Empty if the program has given no such list.
std::optional<std::vector<std::string>> strings_at(const NvrtcRequest& request, size_t number, int count) {
  const auto* const list = argument<const char* const*>(request, number);
  if (count < 0 || (count > 0 && (list == nullptr || std::count(list, list + count, nullptr) > 0))) return std::nullopt;
  return std::vector<std::string>(list, list + count);
}

int compile_really(const NvrtcRequest& request, const std::vector<std::string>& options) {
  std::vector<const char*> pointers;
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const auto untyped = reinterpret_cast<void (*)()>(request.real);
  const auto compile = reinterpret_cast<int (*)(void*, int, const char* const*)>(untyped);
  return compile(request.arguments[0], static_cast<int>(pointers.size()), pointers.data());
}

int create_program(const NvrtcRequest& request) {
  const int count = argument<int>(request, 3);
  const auto texts = strings_at(request, 4, count);
  const auto names = strings_at(request, 5, count);
  const auto* const source = argument<const char*>(request, 1);
  if (source == nullptr || !texts || !names) return request.pass_on();
  auto program = std::make_shared<TrackedProgram>();
  program->call.source = source;
  if (const auto* const name = argument<const char*>(request, 2)) program->call.name = name;
  for (size_t i = 0; i < texts->size(); ++i) program->call.headers.push_back({(*names)[i], (*texts)[i]});
  const int result = request.pass_on();
  if (result == nvrtc::kSuccess) TrackedPrograms::of_process().add(*argument<void**>(request, 0), std::move(program));
  return result;
}

int compile_program(const NvrtcRequest& request, TrackedProgram& program) {
  const std::optional<std::vector<std::string>> options = strings_at(request, 2, argument<int>(request, 1));
  // A second compile must find the real program as the first would have left it.
  if (std::exchange(program.answers, std::nullopt)) compile_really(request, program.call.options);
  if (std::exchange(program.is_passed_on, true) || !options) return request.pass_on();
  program.call.options = *options;
  program.answers = Adapter::get().nvrtc_calls().serve(program.call, reinterpret_cast<void*>(request.real));
  return program.answers ? program.answers->result : request.pass_on();
}

int add_name(const NvrtcRequest& request, TrackedProgram& program) {
  const auto* const expression = argument<const char*>(request, 1);
  if (expression == nullptr) return request.pass_on();
  if (program.answers) return program.answers->for_late_expression;
  program.call.expressions.emplace_back(expression);
  const int result = request.pass_on();
  if (result != nvrtc::kSuccess) program.call.expressions.pop_back();
  return result;
}

int get_lowered_name(const NvrtcRequest& request, const TrackedProgram& program) {
  const std::vector<std::string>& expressions = program.call.expressions;
  const auto found = std::ranges::find(expressions, argument<const char*>(request, 1));
  if (found == expressions.end()) return program.answers->for_other_expression;
  const nvrtc::Answer& name = program.answers->lowered_names[found - expressions.begin()];
  if (name.result == nvrtc::kSuccess) *argument<const char**>(request, 2) = name.bytes.c_str();
  return name.result;
}

int get_output(const NvrtcRequest& request, const nvrtc::Answers& answers) {
  const nvrtc::Answer& output = answers.outputs[request.function / 2];
  if (output.result != nvrtc::kSuccess) return output.result;
  if (request.function % 2 == 0) {
    *argument<size_t*>(request, 1) = output.bytes.size();
  } else {
    std::ranges::copy(output.bytes, argument<char*>(request, 1));
  }
  return nvrtc::kSuccess;
}

int answer_nvrtc(const NvrtcRequest& request) {
  if (request.arguments[0] == nullptr) return request.pass_on();
  if (request.function == kNvrtcCreate) return create_program(request);
  TrackedPrograms& programs = TrackedPrograms::of_process();
  if (request.function == kNvrtcDestroy) {
    programs.remove(*argument<void**>(request, 0));
    return request.pass_on();
  }
  const std::shared_ptr<TrackedProgram> program = programs.find(request.arguments[0]);
  if (!program && request.function == kNvrtcCompile) Adapter::get().nvrtc_calls().note_unseen_program();
  if (!program) return request.pass_on();
  if (request.function == kNvrtcCompile) return compile_program(request, *program);
  if (request.function == kNvrtcAddName) return add_name(request, *program);
  if (request.function == kNvrtcSetCallback) program->is_passed_on = true;

  const bool has_outputs =
      request.arguments[1] != nullptr && (request.function != kNvrtcGetName || request.arguments[2] != nullptr);
  if (!program->answers || !has_outputs || request.function == kNvrtcSetCallback) return request.pass_on();
  return request.function == kNvrtcGetName ? get_lowered_name(request, *program)
                                           : get_output(request, *program->answers);
}

}  // namespace

int serve_nvrtc(const NvrtcRequest& request) {
  try {
    return answer_nvrtc(request);
  } catch (const std::exception&) {
    return kNvrtcOutOfMemory;  // Any other failure has had the call passed on.
  }
}

}  // namespace kpk::adapter
