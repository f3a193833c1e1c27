#pragma once

namespace examples::moco {

/// Whether the program starts its ranks itself, or mpirun has.
enum class Ranks { threads, processes };

/// The whole program. Returns its exit status.
int run(int argc, const char* const* argv, Ranks ranks);

}  // namespace examples::moco
