#pragma once

#include <string_view>

#include "weft/core/device.hpp"

namespace weft {
namespace detail {

struct AutocastKernels;
class EpilogueSource;
class ForwardLevel;
class Inspector;
class Recorder;
class Stash;

/// What the doorway does on this thread. The optional features are interfaces, so only programs that use one compile
/// it.
struct Modes {
  bool grad_enabled = true;
  /// Where `empty`, `zeros`, `randn` and the like put their tensors.
  Device device = {};
  /// The kernels that products use in place of their own, under Autocast.
  const AutocastKernels* autocast = nullptr;
  /// The innermost jvp that is running.
  ForwardLevel* forward = nullptr;
  /// Anomaly detection.
  const Inspector* inspector = nullptr;
  /// Takes saved tensors off the graph's hands, for checkpointing.
  Stash* stash = nullptr;
  /// The compiled call whose ops are pending, and whether further ops join them.
  Recorder* recorder = nullptr;
  bool recording = false;
  /// What a compiled graph wants done with the result of the product that is running.
  EpilogueSource* epilogue = nullptr;
  /// The name of the op whose backward is running.
  std::string_view backward_of;
};

inline constinit thread_local Modes modes;

/// Ops run as they are called from here on, and no compiled graph hears of them.
inline void detach_recorder() {
  modes.recorder = nullptr;
  modes.recording = false;
}

/// Puts the thread's modes back as they were.
class ModeScope {
 public:
  ModeScope() : previous_(modes) {}
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() { modes = previous_; }

 private:
  Modes previous_;
};

}  // namespace detail

/// Turns the recording of gradients on or off, on this thread, until the end of the scope.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled) : previous_(detail::modes.grad_enabled) {
    detail::modes.grad_enabled = enabled;
  }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { detail::modes.grad_enabled = previous_; }

 private:
  bool previous_;
};

/// `NoGrad inference;` records nothing until the end of the scope.
class NoGrad : GradMode {
 public:
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

/// `OnDevice scope(Device::meta());` makes new tensors, and so new modules, there, on this thread until the end of the
/// scope. An op's result is still where its operands are.
class OnDevice {
 public:
  [[nodiscard]] explicit OnDevice(Device device) : previous_(detail::modes.device) { detail::modes.device = device; }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { detail::modes.device = previous_; }

 private:
  Device previous_;
};

/// False under NoGrad.
inline bool is_grad_enabled() { return detail::modes.grad_enabled; }

/// Whether derivatives are being taken of what runs now. A backward must then be made of ops; otherwise it may call a
/// kernel directly.
inline bool is_differentiating() { return detail::modes.grad_enabled || detail::modes.forward != nullptr; }

}  // namespace weft
