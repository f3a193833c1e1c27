// What looks like a mistake in tests/compile_fail/, and is not one. Better errors must leave all of this as it is.

#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "weft/weft.hpp"

namespace weft::near_mistakes_test {

using Last = Tensor<float, channels_last>;
using View = Tensor<float, strided>;

static_assert(!std::is_assignable_v<Tensor<float>&, Last> && !std::is_assignable_v<Tensor<float>&, Tensor<double>>);
static_assert(!std::is_assignable_v<Tensor<float>, int> && !std::is_assignable_v<Parameter<float>&, Tensor<float>>);
static_assert(!std::is_constructible_v<bool, Tensor<bool>>);
static_assert(!std::is_convertible_v<DynTensor<float>, Last> && std::is_constructible_v<Last, DynTensor<float>>);
static_assert(!std::is_copy_constructible_v<nn::Linear<>> && std::is_nothrow_move_constructible_v<nn::Linear<>>);
static_assert(std::is_nothrow_move_assignable_v<Parameter<float>>);

template <class X, class Y>
concept CopiesFrom = requires(X x, Y y) {
  x.copy_(y);
};
static_assert(CopiesFrom<Tensor<float>, Last> && !CopiesFrom<Tensor<float>, Tensor<double>>);

struct Paths {
  static int of(const Tensor<float>& /*x*/) { return 1; }
  static int of(const View& /*x*/) { return 2; }
};

TEST_CASE("a layout that does not convert plays no part in choosing an overload") {
  const auto x = ones({2, 3});
  CHECK(Paths::of(x) == 1);
  CHECK(Paths::of(to_layout<channels_last>(x)) == 2);
  const View either = x.rank() == 2 ? transpose(x, 0, 1) : x;
  CHECK(either.shape() == Shape{3, 2});
}

struct Converts : Last {
  operator Tensor<float>() const { return ones({4}); }
};

TEST_CASE("assignment takes whatever converts") {
  View view;
  view = to_layout<channels_last>(ones({2, 3}));
  CHECK(view.numel() == 6);
  Tensor<float> x;
  x = Converts{};
  CHECK(x.numel() == 4);
  x = {};
  CHECK_FALSE(x.defined());
}

struct Tree {
  Parameter<float> gain{ones({2})};
  std::vector<Tree> children;
  WEFT_FIELDS(Tree, gain, children);
};

TEST_CASE("a module may hold others of its own type") {
  Tree tree;
  tree.children.emplace_back().children.emplace_back();
  CHECK(named_parameters(tree).back().name == "children.0.children.0.gain");
}

TEST_CASE("floating labels are taken for probabilities, and the error says how to convert them") {
  CHECK_THROWS_WITH(cross_entropy(zeros({4, 3}), zeros({4})),
                    "weft::cross_entropy: 'target' has shape [4], expected [4, 3].\nA floating target holds a "
                    "probability for each class. For labels, use cast<int64_t>(target).");
}

}  // namespace weft::near_mistakes_test
