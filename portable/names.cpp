// Never linked. Its undefined symbols tell dispatch.cmake the linker's name for each prebuilt kernel.
#define WEFT_CALLS_PORTABLE
#define WEFT_JOIN(a, b) a##b
#define WEFT_NAME(number) WEFT_JOIN(kernel_, number)
#define WEFT_PREBUILT(...)                           \
  extern template decltype(__VA_ARGS__) __VA_ARGS__; \
  [[gnu::used]] static auto* const WEFT_NAME(__COUNTER__) = &__VA_ARGS__;

#include "weft/portable/formula_list.hpp"
#include "weft/portable/kernel_list.hpp"
