#include "distributed/dtensor_checks.hpp"

namespace weft::test::dtensor_gpu_test {

template <class P>
struct Mlp {
  nn::Linear<P> up{2, 3}, down{3, 2};
  Buffer<float> shift{randn({2})};
  WEFT_FIELDS(Mlp, up, down, shift);

  auto operator()(const auto& x) const { return down(relu(up(x))) + shift; }
};

TEST_CASE("tensor parallelism on GPUs takes the step that one process takes on the CPU", "[gpu][dtensor]") {
  on_mesh({2}, [](const dist::DeviceMesh& mesh) {
    const auto step = [](const auto& model, const auto& x) {
      const auto y = model(x);
      sum(y * y).backward();
      clip_grad_norm_(model, 1);
      optim::SGD(model, {.lr = 0.5}).step();
    };
    manual_seed(1);
    const Mlp<float> plain;
    const Tensor<float> x = randn({3, 2});
    const Device gpu = Device::cuda(mesh.world().rank());
    Mlp<float> copy = clone(plain);
    copy.shift.add_(mesh.world().rank());
    to(copy, gpu);
    const auto spread =
        dist::distribute_module(std::move(copy), mesh, {dist::column_parallel("up"), dist::row_parallel("down")});
    step(plain, x);
    step(spread, dist::distribute_tensor(to(x, gpu), mesh, {dist::Shard{0}}));
    expect(spread.up.weight.device() == gpu);
    expect_close(dist::full_tensor(spread.up.weight), plain.up.weight, "the columns");
    expect_close(dist::full_tensor(spread.down.weight), plain.down.weight, "the rows");
  });
}

}  // namespace weft::test::dtensor_gpu_test
