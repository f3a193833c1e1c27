// Trains an image encoder without labels, by MoCo v2. See `tools/run moco --help`.

#include "moco/run.hpp"

int main(int argc, char** argv) { return examples::moco::run(argc, argv, examples::moco::Ranks::threads); }
