// The linker sends the library's calls for files, threads and workers through here, where any can be made to fail.
#pragma once

#include <functional>
#include <string_view>

namespace kpk::test {

struct Injection {
  /// Given a function's name. Returns the errno with which this call is to fail, or 0.
  std::function<int(std::string_view)> fail_file_call = [](std::string_view) { return 0; };
  std::function<bool()> refuse_thread = [] { return false; };
  /// Given a worker's process ID as it is sent a request. Returns whether it has stopped that for good. The wait for it
  /// then passes faster.
  std::function<bool(int)> harm_worker = [](int) { return false; };
};

/// It must live as long as the process. Null ends the faults.
void inject(const Injection* injection);

}  // namespace kpk::test
