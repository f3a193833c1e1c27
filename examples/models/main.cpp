// Trains five models in every mode, and compares each run with eager f64. See docs/models.md.

#include <cstdio>
#include <exception>

#include "models/table.hpp"

int main(int argc, char** argv) try {
  using namespace examples::models;
  const auto options = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&options)) return *status;
  return run_table(std::get<Options>(options)) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "models: %s\n", error.what());
  return 1;
}
