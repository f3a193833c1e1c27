// Prints a gradient, for one set of kernels to be compared with another.
#include <cstdio>

#include "../link_part.cpp"  // NOLINT(bugprone-suspicious-include)

int main() {
  for (const float element : GRADIENT()) std::printf("%.9g\n", element);
}
