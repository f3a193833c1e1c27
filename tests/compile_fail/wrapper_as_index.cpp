// expect: an index tensor cannot be a wrapper
#include "../support/subclasses.hpp"
#include "weft/weft.hpp"

using Wrapped = weft::wrapper<weft::test::Pair>;

auto mistake(const weft::Tensor<int64_t, Wrapped>& ids) { return embedding(ids, weft::ones({2, 2})); }
