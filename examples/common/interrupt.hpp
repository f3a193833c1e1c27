#pragma once

#include <atomic>
#include <csignal>

namespace examples {

/// The signal that asked the program to stop, or 0.
inline std::atomic<int> stop_signal{0};

/// While this lives, Ctrl-C and SIGTERM only set stop_signal, so that the program can save its work first.
class StopRequests {
 public:
  StopRequests() = default;
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests() {
    if (stop_signal != 0) return;  // the program is on its way out, and the signal may come twice
    std::signal(SIGINT, on_interrupt_);
    std::signal(SIGTERM, on_terminate_);
  }

 private:
  static void note(int signal) { stop_signal = signal; }

  void (*on_interrupt_)(int) = std::signal(SIGINT, note);
  void (*on_terminate_)(int) = std::signal(SIGTERM, note);
};

}  // namespace examples
