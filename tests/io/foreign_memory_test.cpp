#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/softmax.hpp"

namespace weft::foreign_memory_test {
using namespace test;

// A mapped file or another library's array has neither the allocator's alignment nor its padding.
TEST_CASE("kernels read nothing outside a tensor that starts or ends at the edge of a mapping") {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const pages = static_cast<char*>(mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0);
  for (Index size = 1; size < 32; size += 2) {
    const Tensor<float> own = randn({size, size});
    for (char* first : {pages + page, pages + 2 * page - sizeof(float) * own.numel()}) {
      const Tensor<float> lent = from_blob(reinterpret_cast<float*>(first), own.shape()).copy_(own);
      CHECK(near(values(lent * lent), values(own * own)));
      CHECK(near(values(matmul(lent, lent)), values(matmul(own, own))));
      CHECK(near(values(softmax(lent, 1)), values(softmax(own, 1))));
    }
  }
  munmap(pages, 3 * page);
}

}  // namespace weft::foreign_memory_test
