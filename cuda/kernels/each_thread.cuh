#pragma once

#include "kernels/hints.cuh"
#include "platform.cuh"

namespace weft::detail::gpu {

template <class F>
struct EachThread {
  F f;
  Index count;

  template <class Block>
  WEFT_INLINE void operator()(const Block& block) const {
    const Index index = block.index() * Block::size + block.thread();
    if (index < count) f(index);
  }
};

/// for_each_index, for an `f` that holds tables. Thrust would copy those to the stack of every thread, where a launch
/// leaves them among the kernel's constants.
template <class F>
void launch_each(Device device, Index count, const F& f) {
  launch(device, blocks_for(count, Block::size), EachThread<F>{f, count});
}

}  // namespace weft::detail::gpu
