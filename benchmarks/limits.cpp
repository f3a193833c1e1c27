// What the machine can do at best. harness.py runs it as `PROGRAM THREADS WHAT`, and it prints one number:
//   f32, bf16   multiply-adds a millisecond, with nothing but those in the loop
//   BYTES       the milliseconds of a copy that reads and writes that many bytes in all

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <exception>
#include <string>
#include <vector>
#include <weft/cpu/bf16_kernels.hpp>
#include <weft/cpu/thread_pool.hpp>

namespace {

using weft::Index;
namespace kernels = weft::detail::kernels;

double least_milliseconds(const auto& action) {
  double least = 1e9;
  for (int attempt = 0; attempt < 15; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    action();
    least =
        std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

template <class Product>
double products_a_millisecond() {
  constexpr int chains = kernels::vector_registers - 4;
  constexpr Index steps = 1 << 19;
  const Index threads = weft::get_num_threads();
  std::vector<float> totals(static_cast<std::size_t>(threads), 0.5F);
  const auto spin = [&](Index begin, Index end) {
    for (Index thread = begin; thread < end; ++thread) {
      const float factor = totals[static_cast<std::size_t>(thread)];
      kernels::Vec<float> sums[chains];
      for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * static_cast<float>(chain);
      for (Index step = 0; step < steps; ++step) {
#pragma GCC unroll 32
        for (auto& sum : sums) sum = Product::add(&factor, kernels::Vec<float>(factor), sum);
      }
      for (int chain = 1; chain < chains; ++chain) sums[0] += sums[chain];
      totals[static_cast<std::size_t>(thread)] = std::min(sum_lanes(sums[0]), factor);
    }
  };
  const auto products = static_cast<double>(threads * steps * chains * kernels::lanes<float>);
  return products / least_milliseconds([&] { weft::parallel_for(threads, 1, spin); });
}

double copy_milliseconds(Index bytes) {
  constexpr Index width = kernels::lanes<float>;
  const Index vectors = bytes / 2 / kernels::vector_bytes;
  const weft::detail::Scratch<float> from(vectors * width), to(vectors * width);  // as tensors are, on huge pages
  std::fill_n(from.data(), vectors * width, 1.0F);
  const double by_vectors = least_milliseconds([&] {
    weft::parallel_for(vectors, 1024, [source = from.data(), target = to.data()](Index begin, Index end) {
      for (Index at = begin * width; at < end * width; at += width)
        kernels::store(target + at, kernels::load(source + at));
    });
  });
  const double by_memcpy = least_milliseconds([&] {
    weft::parallel_for(vectors, vectors / weft::get_num_threads(), [&](Index begin, Index end) {
      std::memcpy(to.data() + begin * width, from.data() + begin * width,
                  static_cast<std::size_t>(end - begin) * kernels::vector_bytes);
    });
  });
  return std::min(by_vectors, by_memcpy);
}

double measure(const std::string& what) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)
  if (what == "bf16") return 2 * products_a_millisecond<kernels::PairProduct>();
#endif
  if (what == "f32" || what == "bf16") return products_a_millisecond<kernels::PlainProduct>();
  return copy_milliseconds(std::stoll(what));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw weft::Error("Run this through tools/compare.");
  weft::set_num_threads(std::stoi(argv[1]));
  std::printf("%g\n", measure(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
