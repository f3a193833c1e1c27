#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>
#include <weft/weft.hpp>

// weft's side of a suite. harness.py runs it as `PROGRAM THREADS INPUTS RESULTS VARIANT REPEATS`, where INPUTS and
// RESULTS are safetensors files.
namespace benchmarks {

struct Trial {
  weft::StateDict inputs, results;
  std::string variant;
  int repeats;

  /// Adds the median time of `action` to the results.
  void time(const auto& action) {
    constexpr int warm_up = 3;  // as in harness.py
    std::vector<double> times;
    for (int k = -warm_up; k < repeats; ++k) {
      const auto start = std::chrono::steady_clock::now();
      action();
      const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
      if (k >= 0) times.push_back(taken.count());
    }
    std::sort(times.begin(), times.end());
    results["milliseconds"] = weft::full<double>({}, (times.at((repeats - 1) / 2) + times.at(repeats / 2)) / 2);
  }
};

inline int run(int argc, char** argv, void (*suite)(Trial&)) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 5) throw weft::Error("Run this through tools/compare.");
  weft::set_num_threads(std::stoi(arguments[0]));
  Trial trial{weft::load_safetensors(arguments[1]), {}, arguments[3], std::stoi(arguments[4])};
  suite(trial);
  weft::save_safetensors(arguments[2], trial.results);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace benchmarks
