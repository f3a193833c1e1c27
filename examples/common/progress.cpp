#include "common/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>

namespace examples {
namespace {

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar(std::int64_t done, std::int64_t total)
    : first_(done), done_(done), drawn_(done), total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (drawn_ != done_) draw();
  if (on_terminal_ && done_ > first_) std::fputc('\n', stderr);
}

void ProgressBar::advance(double loss) {
  const std::int64_t steps = ++done_ - first_;
  loss_ += (loss - loss_) / static_cast<double>(std::min<std::int64_t>(steps, 20));
  const std::chrono::milliseconds pause(on_terminal_ ? 100 : 10'000);
  if (steps == 1 || Clock::now() - last_drawn_ >= pause) draw();
}

void ProgressBar::draw() {
  drawn_ = done_;
  last_drawn_ = Clock::now();
  const double speed =
      static_cast<double>(done_ - first_) / std::chrono::duration<double>(last_drawn_ - started_).count();
  const long left = std::lround(static_cast<double>(total_ - done_) / speed);

  constexpr int width = 20;
  std::string bar(width * done_ / total_, '#');
  bar.resize(width, '.');
  char line[160];
  std::snprintf(line, sizeof line, "[%s] %s/%s  loss %.4f  %.1f steps/s  %ld:%02ld left", bar.c_str(),
                std::to_string(done_).c_str(), std::to_string(total_).c_str(), loss_, speed, left / 60, left % 60);
  if (on_terminal_) {
    std::fprintf(stderr, "\r%.*s\x1b[K", terminal_width() - 1, line);  // a line that wraps cannot be redrawn
  } else {
    std::fprintf(stderr, "%s\n", line);
  }
}

}  // namespace examples
