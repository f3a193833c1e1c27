#pragma once

#include <cstring>

#include "kernels/copy.cuh"
#include "weft/gpu/copies.hpp"

namespace weft::detail::gpu {

struct DeviceCopies final : Copies {
  void copy(const View& to, const View& from) override {
    visit_word(size_of(to.dtype), [&]<class Word>(Word) {
      for_each_index(to.device, to.shape.numel(),
                     CopyElement<Word>{pointer<Word>(to), pointer<Word>(from), 0, to.shape, to.strides, from.strides});
    });
  }

  void fill(const View& to, const void* value) override {
    visit_word(size_of(to.dtype), [&]<class Word>(Word word) {
      std::memcpy(&word, value, sizeof word);
      for_each_index(to.device, to.shape.numel(),
                     CopyElement<Word>{pointer<Word>(to), nullptr, word, to.shape, to.strides, {}});
    });
  }
};

inline const Install<Copies, DeviceCopies> install_copies;

}  // namespace weft::detail::gpu
