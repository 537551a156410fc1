// Whether kpack has given back what it took from the process.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>

namespace kpk::test {

/// Make it before kpack is used.
class Balance {
 public:
  /// The adapter lives as long as its process, and keeps its progress thread and its connections to a server.
  enum class Front { kApi, kAdapter };

  explicit Balance(Front front) : front_(front), before_(holdings()) {}

  /// Waits for idle workers to leave. Empty, or the threads, descriptors and children that are still there.
  std::string leftovers() const {
    std::string left;
    for (int tries = 0; tries < 3000; ++tries) {
      left.clear();
      for (const std::string& each : holdings()) left += before_.contains(each) ? "" : each + '\n';
      if (left.empty()) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return left;
  }

 private:
  /// libcurl has further descriptors for each connection.
  bool may_keep(const std::string& target) const {
    return front_ == Front::kAdapter && std::getenv("KPACK_REMOTE") != nullptr && !target.starts_with('/');
  }

  std::set<std::string> holdings() const {
    std::set<std::string> found;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      if (name.starts_with("kpack-") && (front_ == Front::kApi || name != "kpack-progress"))
        found.insert("thread " + name);
    }
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code gone;
      const std::string target = std::filesystem::read_symlink(link, gone);
      if (!gone && !may_keep(target) && !target.ends_with("/fd")) found.insert("descriptor of " + target);
    }
    for (const auto& process : std::filesystem::directory_iterator("/proc")) {
      std::string id;
      std::string name;
      std::string state;
      pid_t parent = 0;
      std::ifstream(process.path() / "stat") >> id >> name >> state >> parent;
      if (parent == getpid()) found.insert("child " + name);
    }
    // ThreadSanitizer starts it to see whether a report is to be suppressed.
    if (found.erase("child (llvm-symbolizer)") > 0)
      std::erase_if(found, [](const std::string& each) { return each.starts_with("descriptor of pipe:"); });
    return found;
  }

  Front front_;
  std::set<std::string> before_;
};

}  // namespace kpk::test
