#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"

#ifdef WEFT_DLPACK
namespace weft::gpu_dlpack_test {
using namespace test;

TEST_CASE("DLPack lends a GPU's memory both ways, and waits for the queue when it changes hands") {
  const Tensor<float> x = to(tensor({1, 2, 3}), Device::cuda());
  const auto waits = gpu_waits();
  DLManagedTensor* const managed = to_dlpack(x);
  CHECK((managed->dl_tensor.device.device_type == kDLCUDA && managed->dl_tensor.data == device_data(x)));
  CHECK(gpu_waits() == waits + 1);
  from_dlpack(managed).as<float>().fill_(4);
  CHECK(gpu_waits() == waits + 2);
  CHECK(values(x) == Values{4, 4, 4});

  DLManagedTensor* const elsewhere = to_dlpack(x);
  elsewhere->dl_tensor.device.device_id = cuda_device_count();
  CHECK(fails_naming("expected one of the", [&] { from_dlpack(elsewhere); }));
}

}  // namespace weft::gpu_dlpack_test
#endif
