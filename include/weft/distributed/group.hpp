#pragma once

// Groups of ranks, and the two ways to get one.
#include "weft/distributed/group/group.hpp"
#include "weft/distributed/group/init.hpp"
#include "weft/distributed/group/mpi_transport.hpp"
#include "weft/distributed/group/spawn.hpp"
