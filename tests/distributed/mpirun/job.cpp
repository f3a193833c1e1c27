// A whole program for scenarios.sh, as what happens to a process cannot be tested from inside it.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <weft/distributed/group.hpp>
#include <weft/ops/creation.hpp>

int main(int count, char** arguments) try {
  using namespace weft;
  const std::string_view scenario = count > 1 ? arguments[1] : "";
#ifdef WEFT_MPI
  int level = 0;
  if (scenario == "single-threaded") MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SINGLE, &level);
  if (scenario == "own-mpi") MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
#endif
  const bool waits_out = scenario.starts_with("killed") || scenario.starts_with("stalls");
  const dist::Group world = dist::init({.timeout = waits_out ? 2 : 60});
  const Tensor<float> x = ones({1 << 16});
  world.all_reduce(x);
  if (world.rank() == 2) {
    if (scenario == "killed") std::raise(SIGKILL);
    if (scenario == "killed-midway") alarm(1);
    if (scenario == "exits") std::exit(0);
    while (scenario == "stalls") pause();
  }
  if (scenario == "killed-midway") {
    for (const Tensor<float> large = zeros({1 << 22});;) world.all_reduce(large);
  }
  world.all_reduce(x);
  std::printf("%g from %d ranks\n", x.data()[0], world.size());
  while (scenario == "stalls-at-exit" && world.rank() == 2) pause();
#ifdef WEFT_MPI
  if (scenario == "own-mpi") MPI_Finalize();
#endif
} catch (const std::exception& error) {
  std::puts(error.what());
  std::fflush(stdout);
  return 1;
}
