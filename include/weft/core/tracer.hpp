#pragma once

#include <cstdint>
#include <ctime>
#include <string_view>

#include "weft/core/device.hpp"
#include "weft/core/ref.hpp"
#include "weft/core/shape.hpp"

// What the profiler plugs into the library. While there is none, each place costs one test of a pointer.
namespace weft::detail {

inline double steady_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

enum class Activity : std::uint8_t {
  scope,
  op,
  /// A whole backward pass, and one node of it.
  backward_pass,
  backward,
  /// A step of a compiled graph.
  step,
  communication,
};

class Tracer : public Counted {
 public:
  // These nest, and come from the thread that is being profiled.
  virtual void begin(Activity activity, std::string_view name) = 0;
  virtual void end(Device device) noexcept = 0;
  virtual void allocated(std::size_t bytes) = 0;
  virtual void copied_layout(std::size_t bytes) = 0;

  /// From any thread.
  virtual void communicated(std::string_view name, double start, double end, std::size_t bytes) noexcept = 0;
};

inline constinit thread_local Tracer* tracer = nullptr;

/// Tells the thread's tracer of work that lasts until the end of the scope.
class TracedSpan {
 public:
  TracedSpan(Activity activity, std::string_view name, Device device = {}, bool wanted = true) : device_(device) {
    if (tracer != nullptr && wanted) begin(activity, name);
  }
  TracedSpan(const TracedSpan&) = delete;
  TracedSpan& operator=(const TracedSpan&) = delete;
  ~TracedSpan() {
    if (tracer_ != nullptr) end();
  }

 private:
  [[gnu::cold, gnu::noinline]] void begin(Activity activity, std::string_view name) {
    tracer->begin(activity, name);
    Counted::retain(tracer_ = tracer);
  }
  [[gnu::cold, gnu::noinline]] void end() noexcept {
    tracer_->end(device_);
    Counted::release(tracer_);
  }

  Tracer* tracer_ = nullptr;
  Device device_;
};

}  // namespace weft::detail
