#pragma once

#include <cstring>
#include <string>

#include "collectives/communicator.cuh"

namespace weft::detail::gpu {

struct NcclCollectives final : Collectives {
  Invitation invite() override {
    ncclUniqueId id;
    const ncclResult_t result = ncclGetUniqueId(&id);
    if (result != ncclSuccess) fail("dist", {"ncclGetUniqueId failed: ", ncclGetErrorString(result), "."});
    Invitation invitation{};
    std::memcpy(&invitation, &id, sizeof id);
    return invitation;
  }

  Ref<Communicator> connect(const Invitation& invitation, int rank, int ranks, Device device, Supervisor& supervisor,
                            const std::string& name) override {
    return Ref<Communicator>(new collectives::NcclCommunicator(invitation, rank, ranks, device, supervisor, name));
  }

  Ref<Milestone> mark(Device device) override { return collectives::Event::record(device, stream(device)); }

  Index workspace_size(Collective kind, dist::Reduce op, const View& in, int ranks) override {
    return collectives::reduces_by_hand(kind, op, in.dtype) ? round_up(in.shape.numel(), ranks) : 0;
  }
};

inline const Install<Collectives, NcclCollectives> install_collectives;

}  // namespace weft::detail::gpu
