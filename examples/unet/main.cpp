// Trains a class-conditioned diffusion U-Net, and draws samples from it. See `tools/run --help`.

#include "unet/run.hpp"

int main(int argc, char** argv) {
  return examples::unet::run(argc, argv, [] { return std::make_unique<examples::unet::Team>(); });
}
