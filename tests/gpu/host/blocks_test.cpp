#include <set>

#include "platform.cuh"
#include "support/catch.hpp"

// The host's blocks must show the faults that a GPU's would, or the tests of kernels prove little.
namespace weft::gpu_blocks_test {

using detail::gpu::Block;

/// What the first thread of each of two blocks reads from the cell that the second sets to 1.
std::set<int> seen_by_neighbour(bool with_barrier) {
  std::set<int> seen;
  int cells[Block::size];
  detail::gpu::run_blocks(2, cells, sizeof cells, [&](const Block& block) {
    cells[block.thread()] = 1;
    if (with_barrier) block.barrier();
    if (block.thread() == 0) seen.insert(cells[1]);
  });
  return seen;
}

TEST_CASE("a kernel that lacks a barrier reads memory that is not yet written") {
  CHECK(seen_by_neighbour(true) == std::set{1});
  CHECK(seen_by_neighbour(false) == std::set{-1, 1});
}

TEST_CASE("all 256 threads of a block get its sum") {
  std::multiset<int> sums;
  detail::gpu::run_blocks(1, nullptr, 0, [&](const Block& block) { sums.insert(block.sum(block.thread())); });
  CHECK(sums.count(255 * 256 / 2) == 256);
}

}  // namespace weft::gpu_blocks_test
