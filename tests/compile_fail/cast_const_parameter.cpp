// expect: a const Parameter or Buffer cannot change its type
// new g++ lines: 55
// clang lines: 35
#include <memory>
#include <weft/weft.hpp>
using namespace weft;

template <class P>
struct Net {
  std::shared_ptr<const nn::Linear<P>> shared;
  WEFT_FIELDS(Net, shared);
};

int main() { const auto half = cast<bf16>(Net<float>{}); }
