// Generates tokens with a small transformer whose kernels come from a package, and checks every logit against
// the CPU. It starts as soon as the few kernels that it needs are ready; the others follow in the background.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <kpack/kpack.hpp>

#include "gpu_model.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Single against double precision gives about a hundredth of this.
constexpr double kTolerance = 1e-4;

struct Flags {
  std::string package = TRANSFORMER_PACKAGE;
  std::string weights = "half";
  Shape shape;
};

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

void draw_until(const kpack::Warmup& warmup, kpk_goal goal) {
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  for (bool reached = false; !reached;) {
    reached = warmup.wait_for(terminal ? 50ms : 1s, goal);
    std::cout << (terminal ? "\r\x1b[K" : "") << kpack::to_bar(warmup.progress()) << (terminal && !reached ? "" : "\n")
              << std::flush;
  }
}

double relative_error(const std::vector<float>& actual, const std::vector<double>& expected) {
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / length);
}

void generate(const Flags& flags, const kpack::Package& package, Clock::time_point start) {
  const Model model(flags.shape);
  GpuModel gpu(model, package, flags.weights == "int8" ? "signed char" : flags.weights);
  Reference reference(model);
  std::string tokens;
  std::string all_logits;
  double worst = 0;
  for (int position = 0, token = 1; position < flags.shape.context; ++position) {
    const std::vector<float> logits = gpu.step(token);
    if (position == 0) std::cout << "First token after " << seconds_since(start) << " s, by " << gpu.route() << ".\n";
    const double error = relative_error(logits, reference.step(token));
    if (std::isnan(error) || error > kTolerance) {
      throw std::runtime_error("the GPU and the CPU disagree at token " + std::to_string(position));
    }
    worst = std::max(worst, error);
    all_logits.append(reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float));
    token = static_cast<int>(std::ranges::max_element(logits) - logits.begin());
    tokens += ' ' + std::to_string(token);
  }
  std::cout << "Tokens:" << tokens << "\nLogits " << std::hex << std::hash<std::string>()(all_logits) << std::dec
            << " match the CPU reference: the largest relative error is " << std::scientific << worst << std::fixed
            << ".\n";
}

void run(const Flags& flags) {
  const Clock::time_point start = Clock::now();
  kpack::Request request;
  try {
    const kpack::DeviceInfo device = kpack::device_info();
    std::cout << "Running on " << device.name << " (" << device.arch << ").\n";
  } catch (const kpack::Error& error) {
    if (error.status() != KPK_ERROR_NO_DEVICE) throw;
    request.arch = "sm_90";
    std::cout << "There is no GPU here, so the kernels are compiled for sm_90 and not run.\n";
  }

  const kpack::Package package = kpack::Loader().open(flags.package);
  const kpack::Estimate estimate = package.estimate(request);
  std::cout << package.kernel_names().size() << " kernels; " << estimate.units_to_compile << " units to compile.\n";

  const kpack::Warmup warmup = package.warm_up(request);
  draw_until(warmup, KPK_UNTIL_READY);
  std::cout << "The profile's kernels are ready after " << seconds_since(start) << " s.\n";
  if (request.arch.empty()) generate(flags, package, start);

  draw_until(warmup, KPK_UNTIL_DONE);
  const kpack::Progress end = warmup.progress();
  const uint64_t cached = end.needed.cached + end.background.cached;
  std::cout << "Done after " << seconds_since(start) << " s: " << end.needed.done + end.background.done - cached
            << " units compiled, " << cached << " from the cache.\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app("A small transformer on kernels from a kpack package.");
  app.option_defaults()->always_capture_default();
  app.add_option("--package", flags.package, "The kernels");
  app.add_option("--weights", flags.weights, "How the GPU stores them")
      ->check(CLI::IsMember({"float", "half", "int8"}));
  app.add_option("--width", flags.shape.width, "Of the model, which has four heads")
      ->check(CLI::IsMember({64, 128, 256, 512}));
  app.add_option("--tokens", flags.shape.context, "How many to generate")->check(CLI::Range(1, 128));
  CLI11_PARSE(app, argc, argv);
  std::cout << std::fixed << std::setprecision(2);
  run(flags);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
