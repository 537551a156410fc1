// As `scripted`, but linked with the adapter, and with these steps too: attach=CACHE, warm=GLOB, status.

#include <kpack/kpack.hpp>

#include "adapter/script.hpp"

int main(int argc, char** argv) try {
  Script script;
  std::optional<kpack::Adapter> adapter;
  for (const std::string& step : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::string object = step.substr(step.find('=') + 1);
    if (step.starts_with("attach=")) {
      adapter.emplace(kpack::Loader({.cache_dir = object, .log = "info", .on_log = [](int, const char* line) {
                                       std::cerr << std::string("own log: ") + line + '\n';
                                     }}));
    } else if (step.starts_with("warm=") && adapter) {
      const auto show = [](const kpack::Progress& progress) {
        if (progress.done != 0) std::cerr << "own bar: " + kpack::to_bar(progress) + '\n';
      };
      adapter->warm_up({.kernels = {object}}, show).wait();
    } else if (step == "status") {
      std::cout << kpack::Adapter::status() << '\n';
    } else {
      script.run(step);
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
