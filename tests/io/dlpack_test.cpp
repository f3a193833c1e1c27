#include "weft/io/dlpack.hpp"

#include <cstdint>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/compile/compile.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/load_state_dict.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/slice.hpp"
#include "weft/optim/average.hpp"
#include "weft/optim/clip.hpp"
#include "weft/optim/lbfgs.hpp"
#include "weft/optim/sgd.hpp"
#include "weft/tensor/swap.hpp"

#ifdef WEFT_DLPACK
namespace weft::dlpack_test {
using namespace test;

/// Lends a (2, 3) matrix, and counts how often it gets it back.
template <class Managed = DLManagedTensor>
struct Producer {
  Producer() {
    managed.dl_tensor = {memory, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { ++static_cast<Producer*>(self->manager_ctx)->returns; };
  }
  Tensor<float, strided> lend() { return from_dlpack(&managed).template as<float, strided>(); }

  float memory[7] = {0, 1, 2, 3, 4, 5, 6};
  std::int64_t shape[2] = {2, 3}, strides[2] = {3, 1};
  Managed managed = {};
  int returns = 0;
};

TEST_CASE("to_dlpack describes a view where it lies, and keeps its memory until the deleter is called") {
  const auto before = memory_stats().live_bytes;
  Tensor<float> x = tensor({{1, 2, 3}, {4, 5, 6}});
  DLManagedTensor* const managed = to_dlpack(narrow(x, 1, 1, 2));
  const DLTensor& lent = managed->dl_tensor;
  CHECK((lent.data == x.data() + 1 && lent.byte_offset == 0 && lent.device.device_type == kDLCPU));
  CHECK((lent.ndim == 2 && lent.shape[0] == 2 && lent.shape[1] == 2 && lent.strides[0] == 3 && lent.strides[1] == 1));
  x = {};
  CHECK((memory_stats().live_bytes == before + 24 && static_cast<float*>(lent.data)[3] == 5));
  managed->deleter(managed);
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("each element type has DLPack's code, and comes back as itself") {
  const auto check = [](const AnyTensor& x, int code, int bits) {
    DLManagedTensor* const managed = to_dlpack(x);
    const DLDataType type = managed->dl_tensor.dtype;
    CHECK((type.code == code && type.bits == bits && type.lanes == 1));
    const AnyTensor back = from_dlpack(managed);
    CHECK((back.dtype() == x.dtype() && back.shape() == x.shape()));
    CHECK(back.data() == (x.numel() == 0 ? nullptr : x.data()));
  };
  check(empty<f16>({2}), 2, 16);
  check(empty<f32>({}), 2, 32);
  check(empty<f64>({0, 3}), 2, 64);
  check(empty<bf16>({2}), 4, 16);
  check(empty<i32>({2}), 0, 32);
  check(empty<i64>({2}), 0, 64);
  check(empty<u8>({2}), 1, 8);
  check(empty<bool>({2}), 6, 8);
}

TEST_CASE("to_dlpack refuses what has a derivative or no values") {
  const Tensor<float> leaf = ones({2}).requires_grad_();
  CHECK(fails_naming("x.detach()", [&] { to_dlpack(leaf); }));
  CHECK(from_dlpack(to_dlpack(leaf.detach())).data() == leaf.data());
  CHECK(fails_naming("undefined", [] { to_dlpack(AnyTensor()); }));
  const OnDevice shapes_only(Device::meta());
  CHECK(fails_naming("meta device", [] { to_dlpack(ones({2})); }));
}

TEST_CASE("from_dlpack shares the memory, and gives it back once, after its last view") {
  Producer<> producer;
  Tensor<float, strided> column = narrow(producer.lend(), 1, 2, 1);
  column.fill_(9);
  CHECK((producer.memory[2] == 9 && producer.memory[5] == 9 && producer.returns == 0));
  column = {};
  CHECK(producer.returns == 1);
  producer.managed.deleter = nullptr;
  CHECK(from_dlpack(&producer.managed).as<float>().data() == producer.memory);
}

TEST_CASE("from_dlpack follows strides that are absent, zero or unused, and a byte offset") {
  Producer<> producer;
  producer.strides[0] = 1, producer.strides[1] = 2;
  CHECK(values(producer.lend()) == Values{0, 2, 4, 1, 3, 5});
  producer.strides[0] = 0;
  CHECK(values(producer.lend()) == Values{0, 2, 4, 0, 2, 4});
  CHECK(fails_naming("share memory", [&] { producer.lend().fill_(1); }));
  producer.shape[0] = 1, producer.strides[0] = -7;
  CHECK(values(producer.lend()) == Values{0, 2, 4});
  producer.shape[0] = 2, producer.managed.dl_tensor.strides = nullptr, producer.managed.dl_tensor.byte_offset = 4;
  CHECK(values(producer.lend()) == Values{1, 2, 3, 4, 5, 6});
}

TEST_CASE("a copy between a tensor and its own loan sees that they overlap") {
  const Tensor<float> x = tensor({1, 2, 3, 4});
  const Tensor<float> alias = from_dlpack(to_dlpack(x)).as<float>();
  narrow(alias, 0, 1, 3).copy_(narrow(x, 0, 0, 3));
  CHECK(values(x) == Values{1, 1, 2, 3});
}

TEST_CASE("from_dlpack gives back once what it refuses") {
  const auto refuses = [](const char* words, void (*spoil)(DLTensor&)) {
    Producer<> producer;
    spoil(producer.managed.dl_tensor);
    INFO(words);
    CHECK(fails_naming(words, [&] { producer.lend(); }));
    CHECK(producer.returns == 1);
  };
  refuses("stride -1", [](DLTensor& t) { t.strides[1] = -1; });
  refuses("within memory", [](DLTensor& t) { t.strides[1] = INT64_MAX; });
  refuses("sizes of 0 or more", [](DLTensor& t) { t.shape[0] = -2; });
  refuses("overflow", [](DLTensor& t) { t.shape[0] = INT64_MAX; });
  refuses("13 axes", [](DLTensor& t) { t.ndim = 13; });
  refuses("-1 axes", [](DLTensor& t) { t.ndim = -1; });
  refuses("'shape' is null", [](DLTensor& t) { t.shape = nullptr; });
  refuses("'data' is null", [](DLTensor& t) { t.data = nullptr; });
  refuses("misaligned", [](DLTensor& t) { t.byte_offset = 2; });
  refuses("holds int16,", [](DLTensor& t) { t.dtype = {kDLInt, 16, 1}; });
  refuses("holds complex64,", [](DLTensor& t) { t.dtype = {5, 64, 1}; });
  refuses("type code 10", [](DLTensor& t) { t.dtype = {10, 8, 1}; });
  refuses("vectors of 4", [](DLTensor& t) { t.dtype.lanes = 4; });
  refuses("device type 8", [](DLTensor& t) { t.device.device_type = kDLMetal; });
  refuses("weft::cuda", [](DLTensor& t) { t.device.device_type = kDLCUDA; });
  CHECK(fails_naming("null", [] { from_dlpack(static_cast<DLManagedTensor*>(nullptr)); }));
}

TEST_CASE("a compiled function reads and writes a tensor that is lent when an uncompiled one would") {
  const Tensor<float> x = ones({4});
  DLManagedTensor* const lent = to_dlpack(x);
  auto* const theirs = static_cast<float*>(lent->dl_tensor.data);
  float seen = 0;
  auto f = compile([&](const Tensor<float>& step) {
    Tensor<float> doubled = x * 2;
    theirs[0] = 100;
    x += step * 2;
    seen = theirs[1];
    return doubled;
  });
  CHECK(values(f(ones({4}))) == Values(4, 2));
  CHECK((seen == 3 && values(x) == Values{102, 3, 3, 3}));
  lent->deleter(lent);
  CHECK(!detail::body(x).storage->borrowed());
}

TEST_CASE("load_state_dict exchanges tensors that are given through other storages") {
  const Tensor<float> a = full({2}, 1), b = full({2}, 2);
  load_state_dict(StateDict{{"a", a}, {"b", b}}, {{"a", from_dlpack(to_dlpack(b))}, {"b", from_dlpack(to_dlpack(a))}});
  CHECK((values(a) == Values{2, 2} && values(b) == Values{1, 1}));
  load_state_dict(StateDict{{"a", from_blob(a.data(), {2})}, {"b", from_blob(b.data(), {2})}}, {{"a", b}, {"b", a}});
  CHECK((values(a) == Values{1, 1} && values(b) == Values{2, 2}));
}

struct TwoLayers {
  nn::Linear<float> first{3, 2}, second{3, 2};
  WEFT_FIELDS(TwoLayers, first, second);
};

TEST_CASE("training does not write to memory that was lent as read-only") {
  Producer<> producer;
  const auto lend_read_only = [&] {
    return detail::dlpack::adopt(detail::dlpack::Loan(&producer.managed), true).as<float>().detach();
  };
  const nn::Linear<float> layer(3, 2, {.bias = false}), other(3, 2, {.bias = false});
  swap_tensors(layer.weight, lend_read_only().requires_grad_());
  sum(layer(ones({1, 3}))).backward();
  optim::SGD optimizer(layer, {.lr = 1});
  CHECK(fails_naming("read-only", [&] { optimizer.step(); }));
  CHECK(optimizer.state_dict().at("weight.step").as<i64>().item() == 0);
  CHECK(fails_naming("read-only", [&] { optim::update_average(layer, other, 0.5); }));
  other.weight.set_grad(lend_read_only());
  CHECK(fails_naming("read-only", [&] { clip_grad_value_(other, 1); }));
  CHECK(values(layer.weight) == Values{0, 1, 2, 3, 4, 5});

  // Nor does it change the parameters that come before such a one.
  const TwoLayers mixed, followed;
  swap_tensors(mixed.second.weight, lend_read_only().requires_grad_());
  const Values before = values(mixed.first.weight);
  CHECK(fails_naming("read-only", [&] { optim::update_average(mixed, followed, 0.5); }));
  CHECK(values(mixed.first.weight) == before);
  optim::LBFGS search(mixed);
  const auto closure = [&] {
    auto loss = sum(mixed.first(ones({1, 3})) + mixed.second(ones({1, 3})));
    loss.backward();
    return loss;
  };
  CHECK(fails_naming("read-only", [&] { search.step(closure); }));
  CHECK(values(mixed.first.weight) == before);
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
TEST_CASE("a versioned tensor that is read-only stays so, and another major version is given back") {
  Producer<DLManagedTensorVersioned> producer;
  producer.managed.version = {1, 99};
  producer.lend().fill_(1);
  producer.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  {
    const Tensor<float, strided> x = producer.lend();
    CHECK(fails_naming("read-only", [&] { narrow(x, 0, 0, 1).fill_(2); }));
    CHECK(fails_naming("read-only", [&] { x.copy_(zeros({3})); }));
    CHECK(fails_naming("read-only", [&] { load_state_dict(StateDict{{"x", x}}, {{"x", zeros({2, 3})}}); }));
    CHECK(fails_naming("to_dlpack_versioned", [&] { to_dlpack(x); }));
    CHECK(values(x) == Values(6, 1));
    DLManagedTensorVersioned* const again = to_dlpack_versioned(x);
    CHECK((again->version.major == 1 && again->flags == DLPACK_FLAG_BITMASK_READ_ONLY));
    again->deleter(again);
  }
  producer.managed.version = {2, 0};
  CHECK(fails_naming("version 2", [&] { producer.lend(); }));
  CHECK(producer.returns == 3);
}
#endif

}  // namespace weft::dlpack_test
#endif
