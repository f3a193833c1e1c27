#pragma once

#include <cstdint>

namespace examples::models {

enum class Size : std::uint8_t { small, large };
enum class Parallelism : std::uint8_t { alone, ddp, fsdp };
/// f64 is the reference. It is never wrapped: with several ranks, it averages its gradients after backward.
enum class Precision : std::uint8_t { f64, f32, bf16 };

/// One way to run a model.
struct Setup {
  Size size = Size::small;
  int ranks = 1;
  Parallelism parallelism = Parallelism::alone;
  Precision precision = Precision::f64;
  bool compiled = false, use_channels_last = false;
};

}  // namespace examples::models
