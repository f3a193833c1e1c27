#pragma once

#include <atomic>
#include <csignal>

namespace examples {

/// The signal that asked the program to stop, or 0.
inline std::atomic<int> stop_signal{0};

/// While this lives, Ctrl-C and SIGTERM only set stop_signal, so that the program can save its work first. So does
/// SIGUSR1, which mpirun passes on to its ranks.
class StopRequests {
 public:
  StopRequests() = default;
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests() {
    if (stop_signal != 0) return;  // the program is on its way out, and the signal may come twice
    std::signal(SIGINT, on_interrupt_);
    std::signal(SIGTERM, on_terminate_);
    std::signal(SIGUSR1, on_user_);
  }

 private:
  static void note(int signal) { stop_signal = signal; }

  void (*on_interrupt_)(int) = std::signal(SIGINT, note);
  void (*on_terminate_)(int) = std::signal(SIGTERM, note);
  void (*on_user_)(int) = std::signal(SIGUSR1, note);
};

}  // namespace examples
