#pragma once

#include <atomic>
#include <csignal>

namespace examples {

/// The signal that asked the program to stop, or 0.
inline std::atomic<int> stop_signal{0};

/// From now on Ctrl-C and SIGTERM only set stop_signal, so that the program can save its work first.
inline void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) { stop_signal = caught; });
  }
}

}  // namespace examples
