#pragma once

#include <cstring>

#include "kernels/copy.cuh"
#include "kernels/each_thread.cuh"
#include "weft/gpu/copies.hpp"

namespace weft::detail::gpu {

struct DeviceCopies final : Copies {
  void copy(const View& to, const View& from) override {
    if (to.shape.numel() == 0) return;
    constexpr Index shortest_edge = 16;
    const runs::Loop<2> loop(to.shape, {&to, &from});
    const int crossing = loop.axes[0].size >= shortest_edge ? loop.crossing_axis(shortest_edge) : 0;
    visit_word(size_of(to.dtype), [&]<class Word>(Word) {
      if (crossing == 0) return copy_runs<Word>(to, pointer<Word>(from), 0, loop);
      const Transposition<Word> kernel(pointer<Word>(to), pointer<Word>(from), loop, crossing);
      launch(to.device, kernel.blocks(), kernel);
    });
  }

  void fill(const View& to, const void* value) override {
    if (to.shape.numel() == 0) return;
    visit_word(size_of(to.dtype), [&]<class Word>(Word word) {
      std::memcpy(&word, value, sizeof word);
      copy_runs<Word>(to, nullptr, word, runs::Loop<2>(to.shape, {&to, nullptr}));
    });
  }

 private:
  template <class Word>
  static void copy_runs(const View& to, const Word* from, Word value, const runs::Loop<2>& loop) {
    const CopyRun<Word> kernel{pointer<Word>(to), from, value, decltype(kernel.plan)(loop)};
    launch_each(to.device, kernel.plan.count(), kernel);
  }
};

inline const Install<Copies, DeviceCopies> install_copies;

}  // namespace weft::detail::gpu
