// Usage: with_gpu [PROGRAM [ARGUMENT...]]
// Runs the program if weft can use a GPU. Otherwise says why not, and exits with the status that means "skipped".

#include <unistd.h>

#include <cstdio>
#include <exception>

#include "weft/gpu/devices.hpp"

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  try {
    weft::synchronize(weft::Device::cuda());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return weft::cuda_is_available() ? 1 : skipped;
  }
  if (argc == 1) return 0;
  execv(argv[1], argv + 1);
  std::perror(argv[1]);
  return 1;
}
