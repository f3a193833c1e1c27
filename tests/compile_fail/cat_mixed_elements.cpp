// expect: the tensors hold different element types
#include <weft/weft.hpp>
using namespace weft;

auto mistake(const Tensor<float>& x, const Tensor<double>& y) { return cat(std::tuple{x, y}); }
