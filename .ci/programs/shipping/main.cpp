// Teaches the classifier to tell two pictures apart, and says which kernels it ran on.
#include <iostream>
#include <weft/weft.hpp>

#include "classifier.hpp"

int main() try {
  const auto images = weft::randn({2, 1, 8, 8});
  const auto labels = weft::arange<weft::i64>(2);
  Classifier classifier;
  const float first = classifier.train(images, labels);
  float last = first;
  for (int step = 0; step < 20; ++step) last = classifier.train(images, labels);
  const auto class_of = [&](int k) {
    return classifier.classify(std::span<const float, 64>(images.data() + 64L * k, 64));
  };
  std::cout << weft::build_info() << '\n';
  return last < first / 10 && class_of(0) == 0 && class_of(1) == 1 ? 0 : 1;
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
