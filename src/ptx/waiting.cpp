// Real modules have thousands of kernels, and few of them share memory with anybody. So a search for some words picks
// those out, and only their loops are analysed. What a function does is then passed on to its callers.
#include "ptx/waiting.hpp"

#include <algorithm>
#include <unordered_map>

#include "ptx/control_flow.hpp"
#include "ptx/wait_loops.hpp"

namespace kpk::ptx {
namespace {

/// The sum of access_of() for each statement, but for `red`, which nvcc writes as `atom`.
GlobalAccess accesses_in(std::string_view body) {
  GlobalAccess sum;
  const auto search = [&](std::initializer_list<std::string_view> words, const auto& has_found_all) {
    for (const std::string_view word : words) {
      for (size_t at = 0; !has_found_all() && (at = find_text(body, word, at)) != std::string_view::npos;) {
        const Statement statement = statement_at(body, at);
        sum.add(access_of(statement));
        at = statement.end;
      }
    }
  };
  search({"volatile", "atom", "relaxed", "acquire", "release", ".cg", ".cv", "multimem"},
         [&] { return sum.reads && sum.writes; });
  search({"membar", "fence", "nanosleep"}, [&] { return sum.fences; });
  return sum;
}

class CallGraph {
 public:
  explicit CallGraph(std::span<const Outline> modules) : functions_(1), callers_(1) {
    for (const Outline& module : modules) {
      for (const Item& item : module.items) declare(item);
    }
    for (uint32_t id = kAnyFunction + 1; id < functions_.size(); ++id) read_function(id);
    if (functions_.size() > kernel_count_ + 1) {
      for (uint32_t id = kAnyFunction + 1; id < functions_.size(); ++id) read_calls(id);
    }
  }

  WaitingKernels run() && {
    pass_on_to_callers([](Function& caller, const Function& callee) { return caller.access.add(callee.access); });
    for (Function& function : functions_) analyse_loops(function);
    // Recursion is a loop too.
    for (const Cycle& cycle : find_cycles(callers_)) {
      Function& member = functions_[cycle[0]];
      if (member.access.reads || member.access.fences) member.waiting = Waiting::kPossibly;
    }
    pass_on_to_callers([](Function& caller, const Function& callee) {
      if (callee.waiting == Waiting::kNever || caller.waiting != Waiting::kNever) return false;
      caller.waiting = Waiting::kPossibly;
      return true;
    });
    WaitingKernels kernels;
    for (const Function& function : functions_) {
      if (function.is_kernel && function.waiting != Waiting::kNever) kernels.emplace(function.name, function.waiting);
    }
    return kernels;
  }

 private:
  /// What an indirect call leads to. It calls every device function.
  static constexpr uint32_t kAnyFunction = 0;

  struct Function {
    std::string_view name;
    bool is_kernel = false;
    std::vector<std::string_view> bodies;  ///< The pieces of a link may each have a function of this name.
    GlobalAccess access;                   ///< With that of its callees.
    Waiting waiting = Waiting::kNever;
  };

  void declare(const Item& item) {
    using enum Item::Kind;
    if (item.kind != kKernel && item.kind != kFunction && item.kind != kExternFunction) return;
    const auto [entry, is_new] = ids_.try_emplace(item.name, static_cast<uint32_t>(functions_.size()));
    if (is_new) {
      functions_.push_back({.name = item.name});
      callers_.emplace_back();
    }
    Function& function = functions_[entry->second];
    if (item.kind == kKernel && !std::exchange(function.is_kernel, true)) ++kernel_count_;
    if (!item.body.empty()) function.bodies.push_back(item.body);
  }

  uint32_t find(std::string_view callee) const {
    const auto found = ids_.find(callee);
    return found != ids_.end() ? found->second : kAnyFunction;
  }

  void read_function(uint32_t id) {
    Function& function = functions_[id];
    for (const std::string_view body : function.bodies) function.access.add(accesses_in(body));
    if (function.is_kernel) return;
    callers_[id].push_back(kAnyFunction);
    if (function.bodies.empty() && !is_system_call(function.name)) function.waiting = Waiting::kPossibly;
  }

  void read_calls(uint32_t id) {
    for (const std::string_view body : functions_[id].bodies) {
      for (const Statement& statement : statements_with(body, "call"))
        callers_[find(callee_of(statement))].push_back(id);
    }
  }

  /// `update` says whether it has changed the caller.
  void pass_on_to_callers(bool (*update)(Function& caller, const Function& callee)) {
    std::vector<uint32_t> changed;
    for (uint32_t id = 0; id < functions_.size(); ++id) changed.push_back(id);
    while (!changed.empty()) {
      const uint32_t callee = changed.back();
      changed.pop_back();
      for (const uint32_t caller : callers_[callee]) {
        if (update(functions_[caller], functions_[callee])) changed.push_back(caller);
      }
    }
  }

  void analyse_loops(Function& function) const {
    if (!function.access.reads && !function.access.fences) return;
    const auto access_of_callee = [&](std::string_view name) { return functions_[find(name)].access; };
    for (const std::string_view body : function.bodies)
      function.waiting = std::max(function.waiting, waiting_in_loops(body, function.is_kernel, access_of_callee));
  }

  std::vector<Function> functions_;
  Successors callers_;
  std::unordered_map<std::string_view, uint32_t> ids_;
  size_t kernel_count_ = 0;
};

}  // namespace

WaitingKernels find_waiting_kernels(std::span<const Outline> modules) { return CallGraph(modules).run(); }

}  // namespace kpk::ptx
