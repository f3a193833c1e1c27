#pragma once

#include <cstdint>

#include "kernels/assign.cuh"

// cuBLAS has no products of 32 or 64-bit integers. A thread sums one element of the result, and wraps around.
namespace weft::detail::gpu {

template <class Word>
struct IntegerProduct {
  Word* result;
  const Word *a, *b;
  JointAxes axes;
  ProductExtent depth;
  Index count;

  WEFT_DEVICE void operator()(const Block& block) const {
    const Index index = block.index() * Block::size + block.thread();
    if (index >= count) return;
    const JointAxes::Offsets at = axes.offsets(index);
    std::uint64_t total = 0;
    for (Index k = 0; k < depth.size; ++k) total += std::uint64_t{a[at.a + k * depth.a]} * b[at.b + k * depth.b];
    result[at.result] = static_cast<Word>(total);
  }
};

inline void multiply_integers(const ProductShape& shape, const View& a, const View& b, const View& result) {
  GemmBatch all = shape.batch;
  for (const ProductExtent& extent : {shape.rows, shape.columns}) {
    if (extent.size == 1) continue;
    all.shape.push_back(extent.size);
    all.a_strides.push_back(extent.a);
    all.b_strides.push_back(extent.b);
    all.result_strides.push_back(extent.result);
  }
  const JointAxes axes(all.shape, all.result_strides, all.a_strides, all.b_strides);
  const Index count = all.shape.numel();
  visit_word(size_of(result.dtype), [&]<class Word>(Word) {
    launch(result.device, blocks_for(count, Block::size),
           IntegerProduct<Word>{pointer<Word>(result), pointer<Word>(a), pointer<Word>(b), axes, shape.depth, count});
  });
}

}  // namespace weft::detail::gpu
