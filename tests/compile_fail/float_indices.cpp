// expect: an index tensor holds int64_t
#include <weft/weft.hpp>
using namespace weft;

auto mistake(const nn::Embedding<>& table, const Tensor<float>& ids) { return table(ids); }
