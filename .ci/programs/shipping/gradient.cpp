// Prints a gradient, for one set of kernels to be compared with another.
#include <cstdio>
#include <exception>

#include "../link_part.cpp"  // NOLINT(bugprone-suspicious-include)

int main() try {
  for (const float element : GRADIENT()) std::printf("%.9g\n", element);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
