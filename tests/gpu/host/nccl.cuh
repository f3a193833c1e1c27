#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "network.cuh"

// cuda/device/nccl.cuh, and the calls of nccl.h that cuda/collectives/ makes, on the pretend network.
#define NCCL_CONFIG_INITIALIZER \
  {}

namespace weft::detail::gpu {

enum ncclResult_t { ncclSuccess, ncclSystemError, ncclRemoteError, ncclInProgress };
enum ncclDataType_t { ncclUint8, ncclInt32, ncclInt64, ncclFloat32, ncclFloat64 };
enum ncclRedOp_t { ncclSum, ncclProd, ncclMax, ncclMin };

struct ncclUniqueId {
  char internal[128];
};
struct ncclConfig_t {
  int blocking = 1;
};

namespace pretend {

struct Link {
  std::shared_ptr<Clique> clique;
  int rank, gpu;
  Stream* stream = nullptr;
  int polls = 0;
};

using Inbox = std::vector<std::vector<std::byte>>;

/// The group of calls that this thread has open.
inline thread_local Link* grouped_link = nullptr;
inline thread_local Part grouped;

inline Part& part_of(Link* link, Stream* stream, std::initializer_list<const void*> buffers) {
  require(stream->gpu == link->gpu, "NCCL was given another GPU's stream");
  for (const void* buffer : buffers) require(gpu_of(buffer) == link->gpu, "NCCL was given memory of another device");
  grouped_link = link;
  grouped.stream = link->stream = stream;
  return grouped;
}

inline void deliver(void* to, const std::vector<std::byte>& message, std::size_t bytes) {
  require(message.size() == bytes, "a receive has another size than its send");
  std::copy(message.begin(), message.end(), static_cast<std::byte*>(real_address(to)));
}

/// NCCL lets two buffers overlap only if the smaller is the rank's own piece of the larger.
inline void require_apart(const void* whole, std::size_t pieces, const void* piece, std::size_t bytes, int rank) {
  const auto *const start = static_cast<const std::byte*>(whole), *const at = static_cast<const std::byte*>(piece);
  require(at == start + rank * bytes || at + bytes <= start || at >= start + pieces * bytes, "NCCL's buffers overlap");
}

template <class T>
void fold(void* to, const Inbox& inbox, ncclRedOp_t op) {
  using Wrapping = typename std::conditional_t<Integer<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  for (std::size_t at = 0; at < inbox[0].size() / sizeof(T); ++at) {
    // From the right, since NCCL promises no order.
    T total = reinterpret_cast<const T*>(inbox.back().data())[at];
    for (std::size_t rank = inbox.size() - 1; rank-- > 0;) {
      const T next = reinterpret_cast<const T*>(inbox[rank].data())[at];
      const auto a = static_cast<Wrapping>(total), b = static_cast<Wrapping>(next);
      total = op == ncclMax   ? std::max(total, next)
              : op == ncclMin ? std::min(total, next)
                              : T(op == ncclSum ? a + b : a * b);
    }
    static_cast<T*>(real_address(to))[at] = total;
  }
}

inline ncclResult_t reduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           Link* link, Stream* stream, bool scatters) {
  constexpr std::size_t sizes[] = {1, 4, 8, 4, 8};
  constexpr decltype(&fold<u8>) folds[] = {fold<u8>, fold<i32>, fold<i64>, fold<float>, fold<double>};
  const std::size_t bytes = count * sizes[type];
  require_apart(from, scatters ? link->clique->ranks : 1, to, bytes, scatters ? link->rank : 0);
  Part& part = part_of(link, stream, {from, to});
  part.signature = {scatters, count, type, op};
  for (int peer = 0; peer < link->clique->ranks; ++peer) {
    part.reads[peer] = {static_cast<const std::byte*>(from) + (scatters ? peer * bytes : 0), bytes};
  }
  part.writes.emplace_back([=, fold = folds[type]](const Inbox& inbox) { fold(to, inbox, op); });
  return ncclSuccess;
}

}  // namespace pretend

using ncclComm_t = pretend::Link*;

inline const char* ncclGetErrorString(ncclResult_t /*result*/) { return "a pretend error"; }
inline const char* ncclGetLastError(ncclComm_t /*link*/) { return ""; }

inline ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> made{0};
  std::snprintf(id->internal, sizeof id->internal, "%d", ++made);
  return ncclSuccess;
}

inline ncclResult_t ncclCommInitRankConfig(ncclComm_t* link, int ranks, ncclUniqueId id, int rank,
                                           ncclConfig_t* config) {
  static std::map<std::string, std::weak_ptr<pretend::Clique>> cliques;
  pretend::require(config->blocking == 0, "a blocking call of NCCL cannot be given up");
  if (rank == pretend::network.refuses_rank) return ncclSystemError;
  const std::lock_guard lock(pretend::machine().mutex);
  std::shared_ptr<pretend::Clique> clique = cliques[id.internal].lock();
  if (!clique) cliques[id.internal] = clique = std::make_shared<pretend::Clique>(ranks);
  ++clique->joined;
  ++pretend::network.open_connections;
  *link = new pretend::Link{clique, rank, pretend::current_gpu};
  return ncclInProgress;
}

inline ncclResult_t ncclCommGetAsyncError(ncclComm_t link, ncclResult_t* state) {
  constexpr int polls_in_a_while = 16;
  const std::lock_guard lock(pretend::machine().mutex);
  *state = link->clique->is_waiting(link->rank) ? ncclInProgress : ncclSuccess;
  if (pretend::network.reports) *state = ncclRemoteError;
  if (!pretend::network.cut && link->stream != nullptr && ++link->polls % polls_in_a_while == 0) {
    link->stream->run_until(link->stream->end());
  }
  return ncclSuccess;
}

inline ncclResult_t ncclCommFinalize(ncclComm_t /*link*/) { return ncclInProgress; }
inline ncclResult_t ncclCommDestroy(ncclComm_t link) {
  --pretend::network.open_connections;
  delete link;
  return ncclSuccess;
}
inline ncclResult_t ncclCommAbort(ncclComm_t link) {
  const std::lock_guard lock(pretend::machine().mutex);
  link->clique->aborted = true;
  return ncclCommDestroy(link);
}

inline ncclResult_t ncclGroupStart() { return ncclSuccess; }
inline ncclResult_t ncclGroupEnd() {
  const std::lock_guard lock(pretend::machine().mutex);
  const pretend::Link* const link = std::exchange(pretend::grouped_link, nullptr);
  pretend::Clique::post(link->clique, link->rank, std::exchange(pretend::grouped, {}));
  return ncclInProgress;
}

inline ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                                  ncclComm_t link, cudaStream_t stream) {
  return pretend::reduce(from, to, count, type, op, link, stream, false);
}
inline ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t count, ncclDataType_t type,
                                      ncclRedOp_t op, ncclComm_t link, cudaStream_t stream) {
  return pretend::reduce(from, to, count, type, op, link, stream, true);
}

// The calls that only move elements take them as bytes.

inline ncclResult_t ncclSend(const void* from, std::size_t bytes, ncclDataType_t type, int peer, ncclComm_t link,
                             cudaStream_t stream) {
  pretend::require(type == ncclUint8, "only bytes are moved");
  pretend::part_of(link, stream, {from}).reads[peer] = {from, bytes};
  return ncclSuccess;
}
inline ncclResult_t ncclRecv(void* to, std::size_t bytes, ncclDataType_t /*type*/, int peer, ncclComm_t link,
                             cudaStream_t stream) {
  pretend::part_of(link, stream, {to}).writes.emplace_back([=](const pretend::Inbox& inbox) {
    pretend::deliver(to, inbox.at(peer), bytes);
  });
  return ncclSuccess;
}

inline ncclResult_t ncclAllGather(const void* from, void* to, std::size_t bytes, ncclDataType_t type, ncclComm_t link,
                                  cudaStream_t stream) {
  pretend::require_apart(to, link->clique->ranks, from, bytes, link->rank);
  for (int peer = 0; peer < link->clique->ranks; ++peer) {
    ncclSend(from, bytes, type, peer, link, stream);
    ncclRecv(static_cast<std::byte*>(to) + peer * bytes, bytes, type, peer, link, stream);
  }
  return ncclSuccess;
}
inline ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t bytes, ncclDataType_t type, int root,
                                  ncclComm_t link, cudaStream_t stream) {
  for (int peer = 0; peer < link->clique->ranks; ++peer) {
    ncclSend(from, link->rank == root ? bytes : 0, type, peer, link, stream);
  }
  return ncclRecv(to, bytes, type, root, link, stream);
}

inline cudaStream_t open_side_stream() {
  cudaStream_t side = nullptr;
  cudaStreamCreateWithFlags(&side, cudaStreamDefault);
  return side;
}
inline void close_side_stream(cudaStream_t side) noexcept { cudaStreamSynchronize(side); }

template <class F>
void for_each_on(cudaStream_t side, Index count, const F& f) {
  pretend::require(side->gpu == pretend::current_gpu, "a kernel is launched on another GPU's stream");
  pretend::enqueue(side, [=] {
    for (Index index = 0; index < count; ++index) f(index);
  });
}

}  // namespace weft::detail::gpu
