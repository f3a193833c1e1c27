// expect: the_subclass_has_no_rule_for_this_op() [with TheOp = Sum; TheSubclass = OnlyPointwise]
// clang: the_subclass_has_no_rule_for_this_op
#include "weft/weft.hpp"

struct OnlyPointwise {
  static constexpr std::string_view name = "OnlyPointwise";

  template <class T>
  struct Parts {
    weft::DynTensor<T> inner;
    WEFT_FIELDS(Parts, inner);
  };

  static auto rule(const weft::PointwiseOp auto& op, const auto&... operands) {
    return weft::on_each_part<OnlyPointwise>(op, operands...);
  }
};

auto mistake(const weft::Tensor<float, weft::wrapper<OnlyPointwise>>& x) { return sum(x * 2); }
