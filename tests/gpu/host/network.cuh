#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "platform.cuh"

// The links between pretend GPUs. A call reaches its stream only once every rank has made it, and runs only when
// something waits for it, or after a while.
namespace weft::detail::gpu::pretend {

/// For tests to change.
struct Network {
  /// Nothing that is queued ends by itself, and with `reports` NCCL notices.
  std::atomic<bool> cut{false}, reports{false};
  /// This rank's attempts to connect fail.
  std::atomic<int> refuses_rank{-1};
  std::atomic<int> open_connections{0};
};
inline Network network;

/// One rank's part in a round. Every rank's `reads` come before any rank's `writes`.
struct Part {
  Stream* stream = nullptr;
  /// What all ranks must agree on.
  std::vector<std::size_t> signature;
  /// By the rank that they are for.
  std::map<int, std::pair<const void*, std::size_t>> reads;
  /// Gets what each rank has for this one.
  std::vector<std::function<void(const std::vector<std::vector<std::byte>>&)>> writes;
  std::size_t position = 0;
};

struct Clique {
  explicit Clique(int size) : ranks(size), next(size) {}

  int ranks, joined = 0, posted = 0;
  bool aborted = false;
  std::vector<Part> next;

  bool is_waiting(int rank) const { return joined < ranks || next[rank].stream != nullptr; }

  static void post(const std::shared_ptr<Clique>& clique, int rank, Part part) {
    require(!clique->is_waiting(rank), "NCCL was called while its last call was in progress");
    clique->next[rank] = std::move(part);
    if (++clique->posted < clique->ranks) return;
    clique->posted = 0;
    const auto round =
        std::make_shared<std::vector<Part>>(std::exchange(clique->next, std::vector<Part>(clique->ranks)));
    for (Part& each : *round) {
      require(each.signature == round->front().signature, "the ranks' NCCL calls differ");
      each.position = each.stream->end();
      enqueue(each.stream, [clique, round, stream = each.stream] { clique->run(*round, stream); });
    }
  }

  /// The first stream to get here does it for all.
  void run(std::vector<Part>& round, const Stream* running) const {
    const std::vector<Part> parts = std::exchange(round, {});
    if (aborted) return;
    for (const Part& part : parts) {
      if (part.stream != running) part.stream->run_until(part.position);
    }
    std::vector<std::vector<std::vector<std::byte>>> inboxes(parts.size());
    for (const Part& part : parts) {
      for (const auto& [peer, read] : part.reads) {
        const auto* const first = static_cast<const std::byte*>(real_address(read.first));
        inboxes[peer].emplace_back(first, first + read.second);
      }
    }
    for (std::size_t rank = 0; rank < parts.size(); ++rank) {
      for (const auto& write : parts[rank].writes) write(inboxes[rank]);
    }
  }
};

}  // namespace weft::detail::gpu::pretend
