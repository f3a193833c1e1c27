#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>
#include <weft/weft.hpp>

// weft's side of a suite. harness.py runs it as `PROGRAM THREADS DEVICE INPUTS RESULTS VARIANT REPEATS`, where INPUTS
// and RESULTS are safetensors files.
namespace benchmarks {

struct Trial {
  weft::StateDict inputs, results;
  std::string variant;
  int repeats;
  /// Where the inputs are.
  weft::Device device;

  /// Untimed calls before each timing.
  int warm_up = 3;

  void note(const std::string& name, double value) { results[name] = weft::full<double>({}, value); }

  /// Adds the median time of `action` to the results.
  void time(const auto& action, const std::string& name = "milliseconds") {
    const int calls = device.is_cuda() ? 10 : 1;  // as in harness.py
    std::vector<double> times;
    for (int k = -warm_up; k < repeats; ++k) {
      weft::synchronize(device);
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) action();
      weft::synchronize(device);
      const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
      if (k >= 0) times.push_back(taken.count() / calls);
    }
    std::sort(times.begin(), times.end());
    note(name, (times.at((repeats - 1) / 2) + times.at(repeats / 2)) / 2);
  }
};

inline int run(int argc, char** argv, void (*suite)(Trial&)) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 6) throw weft::Error("Run this through tools/compare.");
  weft::set_num_threads(std::stoi(arguments[0]));
  const weft::Device device = arguments[1] == "cuda" ? weft::Device::cuda() : weft::Device::cpu();
  Trial trial{weft::load_safetensors(arguments[2]), {}, arguments[4], std::stoi(arguments[5]), device};
  weft::to(trial.inputs, device);
  suite(trial);
  if (!trial.results.empty()) weft::save_safetensors(arguments[3], trial.results);  // of several ranks, one has any
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace benchmarks
