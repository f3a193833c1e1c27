#pragma once

#include <cstddef>

#include "weft/core/generator.hpp"
#include "weft/cpu/combine.hpp"
#include "weft/distributed/group/group.hpp"

namespace weft {
namespace detail {

/// weft::mpi sets this before main.
inline Ref<Transport> (*connect_over_mpi)(double timeout, Transport::Combine) = nullptr;

}  // namespace detail

namespace dist {

/// The group of all the processes that mpirun started, or of this one alone if it was started by itself. Every process
/// must call it. A rank leaves when its last handle to this group and its sub-groups goes, or else at exit.
///
/// The calling thread's generator gets a seed of this rank's own, drawn from it: the one that spawn would give.
template <class Byte = std::byte>  // so that other programs do not compile the kernel
Group init(const GroupOptions& options = {}) {
  const double timeout = detail::checked_timeout("init", options);
  if (detail::connect_over_mpi == nullptr) {
    detail::fail("init",
                 {"this program was built without MPI.\nInstall it (Debian: libopenmpi-dev) and link weft::mpi, "
                  "or use dist::spawn, whose ranks are threads."});
  }
  Group world = detail::GroupAccess::world(detail::connect_over_mpi(timeout, detail::kernels::combine<Byte>));
  manual_seed(detail::branch_seed(default_generator(), world.rank()));
  return world;
}

}  // namespace dist
}  // namespace weft
