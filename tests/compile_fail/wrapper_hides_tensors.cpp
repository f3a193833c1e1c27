// expect: must be a field of Parts itself
// new g++ lines: 40
#include <vector>
#include <weft/weft.hpp>
using namespace weft;

struct Stack {
  static constexpr std::string_view name = "Stack";

  template <class T>
  struct Parts {
    Tensor<T> top;
    std::vector<Tensor<T>> rest;
    WEFT_FIELDS(Parts, top, rest);
  };
};

int main() { wrap<Stack>(Stack::Parts<float>{}); }
