// expect: an op that communicates must say whether a graph may defer it
#include "weft/weft.hpp"

struct Exchange {
  static constexpr std::string_view name = "exchange";
  static constexpr bool communicates = true;
  static weft::DynTensor<float> forward(const weft::DynTensor<float>& x) { return x; }
};

auto exchange(const weft::Tensor<float>& x) { return weft::dispatch<weft::Tensor<float>>(Exchange{}, x); }
