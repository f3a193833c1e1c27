#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/distributed/group/header.hpp"
#include "weft/distributed/group/transport.hpp"

namespace weft::detail {

/// An error that comes from between the ranks, and so may be the mere echo of another rank's.
class GroupFault : public Error {
 public:
  using Error::Error;
};

/// A rank of the world, and the tag on which it listens.
struct Member {
  int rank = 0;
  int tag = 0;
};

struct Bytes {
  std::byte* data = nullptr;
  Index size = 0;
};

/// Ranks that take each step together: a group, or the two ends of sends in one direction. All faults are found here.
class Line {
 public:
  Line(Ref<Transport> transport, Array<Member> members, int place)
      : transport_(std::move(transport)), members_(std::move(members)), place_(place) {}

  Transport& transport() const { return *transport_; }
  const Member& member(int place) const { return members_[place]; }
  int place() const { return place_; }
  int size() const { return static_cast<int>(members_.size()); }

  /// Sends `to(k)` to each other member k, and receives `from(k)`.
  void exchange(const Header& call, FunctionRef<Bytes(int)> to, FunctionRef<Bytes(int)> from) const {
    const Index limit = transport_->largest_message;
    const Array<Parcel> transfers(2 * Index{size()});
    for (Index offset = 0;; offset += limit) {
      int count = 0;
      const auto add = [&](int peer, int tag, bool outgoing, Bytes bytes) {
        if (bytes.size <= offset) return;
        transfers[count++] = {peer, tag, outgoing, bytes.data + offset, smaller(bytes.size - offset, limit)};
      };
      // Each starts with its neighbour, so that they do not all turn to rank 0 at once.
      for (int step = 1; step < size(); ++step) {
        const int before = (place_ + size() - step) % size(), after = (place_ + step) % size();
        add(members_[before].rank, members_[place_].tag, false, from(before));
        add(members_[after].rank, members_[after].tag, true, to(after));
      }
      if (count == 0) return;
      transport_->transfer(transfers.begin(), count);
      for (int k = 0; k < count; ++k) {
        if (!transfers[k].done) fail_call(call, why_unfinished(call, transfers.begin(), count));
      }
    }
  }

  /// Throws, on every member, unless all make the same call. `headers` has a place for each, and this rank's is set.
  void agree(const Array<Header>& headers) const {
    const Header& call = headers[place_];
    const std::string farewell = transport_->farewell_of(transport_->rank);
    if (!farewell.empty()) fail_call(call, concat({"the group can no longer be used: ", farewell}));
    const auto slot = [&](int place) { return Bytes{reinterpret_cast<std::byte*>(&headers[place]), sizeof(Header)}; };
    const auto own = [&](int /*place*/) { return slot(place_); };
    exchange(call, own, slot);
    for (int place = 1; place < size(); ++place) {
      if (!headers[0].matches(headers[place])) fail_call(call, disagreement(headers[0], headers[place], place));
    }
  }

  /// Leaves, which fails every group of this rank, and in turn those who wait for it. Then throws.
  [[noreturn, gnu::cold]] void fail_call(const Header& call, const std::string& cause) const {
    transport_->leave(cause);
    throw GroupFault(concat({"weft::", call.kind, ": ", cause}));
  }

 private:
  [[gnu::cold]] std::string disagreement(const Header& first, const Header& other, int place) const {
    const auto side = [&](const Header& header, int at) {
      return concat({"rank ", members_[at].rank, " called ", header,
                     first.sequence == other.sequence ? "" : concat({" as its call ", header.sequence})});
    };
    return concat({side(first, 0), ", but ", side(other, place), ".\nEvery rank must make the same calls in turn."});
  }

  [[gnu::cold]] std::string why_unfinished(const Header& call, const Parcel* transfers, int count) const {
    if (std::string own = transport_->farewell_of(transport_->rank); !own.empty()) return own;
    const Array<bool> missing(transport_->size);
    for (int k = 0; k < count; ++k) {
      if (transfers[k].done) continue;
      if (std::string farewell = transport_->farewell_of(transfers[k].peer); !farewell.empty()) return farewell;
      missing[transfers[k].peer] = true;
    }
    std::string ranks;
    for (int rank = 0; rank < transport_->size; ++rank) {
      if (missing[rank]) ranks += concat({ranks.empty() ? "rank " : " and rank ", rank});
    }
    return concat({ranks, " did not answer ", call, " within the timeout of ", transport_->timeout(),
                   " s.\nA rank that is silent has died, stalled, or is waiting in another call."});
  }

  Ref<Transport> transport_;
  Array<Member> members_;
  int place_;
};

}  // namespace weft::detail
