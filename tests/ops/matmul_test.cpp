#include "weft/ops/matmul.hpp"

#include <string>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_data.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/linear.hpp"

namespace weft::matmul_test {

using test::KernelData;
using View = Tensor<f64, strided>;

/// Random values whose axes lie in memory in a random order, perhaps with gaps.
View scattered(KernelData& data, const Shape& shape) {
  Shape stored;
  Axes order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int place = data.pick({axis, axis, axis / 2, 0});
    stored = stored.inserted(place, shape[axis]);
    for (Index& earlier : order) earlier += earlier >= place ? 1 : 0;
    order.push_back(place);
  }
  const bool gaps = !shape.empty() && data.pick({true, false, false});
  if (gaps) stored[stored.rank() - 1] *= 2;
  View view = tensor(data.values<f64>(stored.numel()), stored);
  if (gaps) view = slice(view, -1, 0, stored.back(), 2);
  return permute(view, order).detach();
}

/// Checks a product of `operands` and their gradients against a loop over every value of the letters a to f.
void check_sum_of_products(const View& result, const std::string& output, const std::vector<View>& operands,
                           const std::vector<std::string>& terms, const Shape& sizes) {
  KernelData data(2);
  const auto upstream = data.values<f64>(result.numel());
  result.backward(tensor(upstream, result.shape()));
  std::vector<f64> expected(upstream.size());
  std::vector<std::vector<f64>> values, gradients;
  for (const View& operand : operands) {
    values.push_back(operand.to_vector());
    gradients.emplace_back(operand.numel());
  }
  for (Index step = 0; step < sizes.numel(); ++step) {
    const auto place = [&](const std::string& term, const Shape& shape) {
      Index at = 0;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const int letter = term[axis] - 'a';
        at = at * shape[axis] + step / sizes.product(0, letter) % sizes[letter] % shape[axis];
      }
      return at;
    };
    f64 product = 1;
    for (std::size_t k = 0; k < terms.size(); ++k) product *= values[k][place(terms[k], operands[k].shape())];
    expected[place(output, result.shape())] += product;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      const Index at = place(terms[k], operands[k].shape());
      gradients[k][at] += upstream[place(output, result.shape())] * product / values[k][at];
    }
  }
  CHECK(test::count_wrong_sums(result.to_vector(), expected, sizes.numel()) == 0);
  for (std::size_t k = 0; k < terms.size(); ++k) {
    CHECK(test::count_wrong_sums(operands[k].grad().to_vector(), gradients[k], sizes.numel()) == 0);
  }
}

TEST_CASE("einsum and its gradients match a plain loop for random equations on scattered operands", "[einsum]") {
  KernelData data(1);
  for (int trial = 0; trial < 600; ++trial) {
    Shape wanted, sizes = Shape::filled(6, 1);
    while (wanted.rank() < 6) wanted.push_back(data.pick({1, 2, 2, 3, 3, 4, 5, trial % 8 == 0 ? 0 : 2}));
    std::vector<std::string> terms(data.pick({1, 2, 2, 2, 3, 4}));
    std::vector<View> operands;
    std::string equation, output;
    for (std::string& term : terms) {
      const int broadcast = data.pick({-1, -1, 0, 1});
      Shape shape;
      for (int axes = data.pick({0, 1, 2, 3, 4, 5}); axes > 0; --axes) {
        const int letter = data.pick({0, 1, 2, 3, 4, 5});
        term += static_cast<char>('a' + letter);
        shape.push_back(letter == broadcast ? 1 : wanted[letter]);
        if (letter != broadcast) sizes[letter] = wanted[letter];
      }
      operands.push_back(scattered(data, shape).requires_grad_());
      equation += (&term == terms.data() ? "" : ",") + term;
    }
    for (const char letter : std::string("abcdef")) {
      if (equation.find(letter) == std::string::npos || data.pick({true, false})) continue;
      output.insert(data.pick({output.size(), output.size() / 2}), 1, letter);
    }
    CAPTURE(trial, equation, output);
    check_sum_of_products(einsum(detail::concat({equation, "->", output}), operands), output, operands, terms, sizes);
  }
}

TEST_CASE("matmul follows PyTorch's rules for ranks and broadcasting, whatever the strides", "[matmul]") {
  struct Case {
    Shape a, b, result;
    std::string a_term, b_term, output;
  };
  KernelData data(3);
  for (const Case& c :
       {Case{{5}, {5}, {}, "d", "d", ""}, Case{{4, 5}, {5}, {4}, "cd", "d", "c"},
        Case{{5}, {3, 5, 6}, {3, 6}, "d", "bde", "be"}, Case{{2, 3, 4, 5}, {5, 6}, {2, 3, 4, 6}, "abcd", "de", "abce"},
        Case{{4, 5}, {2, 3, 5, 6}, {2, 3, 4, 6}, "cd", "abde", "abce"},
        Case{{2, 1, 4, 5}, {3, 5, 6}, {2, 3, 4, 6}, "abcd", "bde", "abce"},
        Case{{1, 3, 4, 5}, {1, 3, 5, 1}, {1, 3, 4, 1}, "abcd", "abde", "abce"},
        Case{{3, 4, 0}, {0, 6}, {3, 4, 6}, "bcd", "de", "bce"},
        Case{{0, 4, 5}, {1, 5, 6}, {0, 4, 6}, "bcd", "bde", "bce"}}) {
    Shape sizes = Shape::filled(6, 1).with(3, c.a.back());
    for (int axis = 0; axis < c.result.rank(); ++axis) sizes[c.output[axis] - 'a'] = c.result[axis];
    for (int trial = 0; trial < 8; ++trial) {
      CAPTURE(c.a, c.b, trial);
      const View a = scattered(data, c.a).requires_grad_(), b = scattered(data, c.b).requires_grad_();
      const Tensor<f64> result = matmul(a, b);
      REQUIRE(result.shape() == c.result);
      check_sum_of_products(result, c.output, {a, b}, {c.a_term, c.b_term}, sizes);
    }
  }
}

TEST_CASE("einsum without an arrow gives the ellipsis and then the single letters in order", "[einsum]") {
  const auto x = ones<f64>({2, 3, 4, 5});
  CHECK(einsum("b...Z", x).shape() == Shape{3, 4, 5, 2});
  CHECK(einsum("...ij, j", x, ones<f64>({5})).shape() == Shape{2, 3, 4});
  CHECK(einsum("...j,...j->...", x, ones<f64>({3, 1, 5})).to_vector() == std::vector<f64>(24, 5));
  CHECK(einsum("i...->i", x).to_vector() == std::vector<f64>(2, 60));
  CHECK(einsum("ii", tensor<f64>({1, 2, 3, 4}, {2, 2})).item() == 5);
}

TEST_CASE("integer products are exact", "[matmul]") {
  constexpr i64 big = (i64{1} << 55) + 1;
  const auto a = tensor<i64>({big, -2, 3, 4}, {2, 2});
  CHECK(matmul(a, tensor<i64>({1, 2, 3, 4}, {2, 2})).to_vector() == std::vector<i64>{big - 6, 2 * big - 8, 15, 22});
}

TEST_CASE("matmul and linear read transposed and channels-last operands where they lie", "[matmul]") {
  const auto x = ones<f64, channels_last>({2, 20, 3}).requires_grad_();
  const auto weight = tensor<f64>({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto before = layout_copies();
  const auto y = linear(x, weight, tensor<f64>({10, 20}));
  STATIC_REQUIRE(std::is_same_v<decltype(y), const Tensor<f64>>);
  y.backward(ones_like(y));
  CHECK(matmul(transpose(x, 1, 2), x).to_vector() == std::vector<f64>(18, 20));
  CHECK(layout_copies() == before);
  CHECK(y[1][19].to_vector() == std::vector<f64>{16, 35});
  CHECK(x.grad()[1][19].to_vector() == std::vector<f64>{5, 7, 9});
  CHECK(linear(x, weight, Tensor<f64>())[0][0].to_vector() == std::vector<f64>{6, 15});
}

TEST_CASE("a batch product with an expanded leaf gives the gradient of a dense copy", "[matmul]") {
  const auto leaf = expand(ones<f64>({1, 2}), {2, 2}).requires_grad_();
  bmm(reshape(leaf, {1, 2, 2}), tensor<f64>({1, 2, 3, 4}, {1, 2, 2})).backward(tensor<f64>({1, 0, 0, 1}, {1, 2, 2}));
  CHECK(leaf.grad().to_vector() == std::vector<f64>{1, 3, 2, 4});
}

TEST_CASE("products name the shapes that do not fit", "[matmul]") {
  const auto of = [](const Shape& shape) { return ones<f64>(shape); };
  CHECK_THROWS_WITH(matmul(of({2, 3}), of({4, 5})),
                    "weft::matmul: 'a' has shape [2, 3] and 'b' has shape [4, 5], expected as many columns in 'a' (3) "
                    "as rows in 'b' (4).");
  CHECK_THROWS_AS(matmul(of({}), of({3})), Error);
  CHECK_THROWS_AS(matmul(of({2, 1, 3}), of({3, 3, 1})), Error);
  CHECK_THROWS_AS(matmul(Tensor<f64>(), of({3})), Error);
  CHECK_THROWS_AS(mm(of({3}), of({3, 1})), Error);
  CHECK_THROWS_AS(mv(of({2, 3}), of({3, 1})), Error);
  CHECK_THROWS_AS(bmm(of({1, 2, 3}), of({2, 3, 1})), Error);
  CHECK_THROWS_AS(dot(of({2}), of({1})), Error);
  CHECK_THROWS_AS(outer(of({2, 2}), of({2})), Error);
  CHECK_THROWS_WITH(linear(of({2, 3}), of({5, 4})),
                    "weft::linear: 'x' has shape [2, 3], expected a last size of 4 to match 'weight', which has shape "
                    "[5, 4].");
  CHECK_THROWS_WITH(linear(of({3}), of({5, 3}), of({3})), "weft::linear: 'bias' has shape [3], expected [5].");
  CHECK_THROWS_AS(linear(of({3}), of({1, 5, 3})), Error);
}

TEST_CASE("einsum says what is wrong with an equation", "[einsum]") {
  const auto x = ones<f64>({2, 3});
  CHECK_THROWS_WITH(einsum("ij,jk->ik", x, x),
                    "weft::einsum: \"ij,jk->ik\" gives 'j' size 2 in operand 1, expected 3 or 1.");
  for (const char* equation :
       {"", "i", "ijk", "ii", "ij,j", "i1", "ij->k", "ij->ii", "i..", "......", "ij->i->", "ij-"}) {
    CAPTURE(equation);
    CHECK_THROWS_AS(einsum(equation, x), Error);
  }
  CHECK_THROWS_AS(einsum("", std::vector<View>()), Error);
}

}  // namespace weft::matmul_test
