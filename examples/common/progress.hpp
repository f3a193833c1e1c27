#pragma once

#include <chrono>
#include <cstdint>

namespace examples {

/// Loss, speed and time left, on stderr. A terminal gets one line that is redrawn; a log gets a line every ten seconds.
class ProgressBar {
 public:
  /// For work that starts with `done` of `total` steps behind it.
  ProgressBar(std::int64_t done, std::int64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Counts a step. The loss shown is a running average.
  void advance(double loss);

 private:
  using Clock = std::chrono::steady_clock;

  void draw();

  std::int64_t first_, done_, drawn_, total_;
  double loss_ = 0;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now(), last_drawn_ = started_;
};

}  // namespace examples
