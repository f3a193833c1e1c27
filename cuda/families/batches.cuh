#pragma once

#include "platform.cuh"
#include "weft/gpu/batches.hpp"
#include "weft/gpu/runtime.hpp"

namespace weft::detail::gpu {

template <class Word>
struct PickRows {
  Word* batch;
  const Word* rows;
  const Index* picks;
  Index length;

  WEFT_DEVICE void operator()(Index at) const { batch[at] = rows[picks[at / length] * length + at % length]; }
};

struct DeviceBatches final : Batches {
  void pick_rows(const View& batch, const View& rows, const Index* picks) override {
    const Index count = batch.shape[0], elements = batch.shape.numel();
    if (elements == 0) return;
    const Workspace<Index> positions(batch.device, count);
    table<Runtime>().transfer(positions.address(), batch.device, picks, Device::cpu(), count * sizeof(Index));
    visit_word(size_of(batch.dtype), [&]<class Word>(Word) {
      for_each_index(batch.device, elements,
                     PickRows<Word>{pointer<Word>(batch), pointer<Word>(rows), positions.data(), elements / count});
    });
  }
};

inline const Install<Batches, DeviceBatches> install_batches;

}  // namespace weft::detail::gpu
