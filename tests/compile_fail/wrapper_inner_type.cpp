// expect: holds either T, or one fixed type
// new g++ lines: 40
#include <type_traits>
#include <weft/weft.hpp>
using namespace weft;

struct Scaled {
  static constexpr std::string_view name = "Scaled";

  template <class T>
  struct Parts {
    Tensor<T> values;
    Tensor<std::conditional_t<sizeof(T) == 2, float, T>> scale;
    WEFT_FIELDS(Parts, values, scale);
  };
};

int main() { wrap<Scaled>(Scaled::Parts<bf16>{}); }
