#pragma once

#include <memory>
#include <span>
#include <string>
#include <weft/fwd.hpp>

/// Sorts 8 x 8 pictures into two classes.
class Classifier {
 public:
  Classifier();
  ~Classifier();

  /// One step on `images` (N, 1, 8, 8) and `labels` (N). Gives the loss.
  float train(const weft::Tensor<float>& images, const weft::Tensor<weft::i64>& labels);
  /// For callers that do not include weft at all.
  int classify(std::span<const float, 64> pixels) const;
  void save(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};
