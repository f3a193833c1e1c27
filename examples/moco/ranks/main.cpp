// The same program for mpirun, which `tools/run moco --ranks N` builds and starts.

#include <weft/weft.hpp>  // in a source that is built with weft::mpi, this brings in the transport

#include "moco/run.hpp"

int main(int argc, char** argv) { return examples::moco::run(argc, argv, examples::moco::Ranks::processes); }
