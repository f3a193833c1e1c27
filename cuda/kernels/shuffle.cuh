#pragma once

#include <cstdint>

#include "kernels/number_sink.cuh"
#include "weft/core/distributions.hpp"

// The CPU shuffles in turn: step k moves what is at place trade[k] <= k to place k, and puts k in its stead. Here each
// place follows those steps backwards to find what it ends with, which takes about log(count) of them.
namespace weft::detail::gpu::draws {

struct PlaceToTradeWith {
  WEFT_DEVICE Index operator()(std::uint64_t word, Index step) const {
    return static_cast<Index>(portable::below(static_cast<std::uint64_t>(step) + 1, word));
  }
};

/// For each place, a list in no order of the steps that trade with it.
struct Trades {
  using Link = unsigned long long;
  static constexpr Link end = ~Link{};

  const Index* trade;
  Link* first;
  Link* next;
};

struct ListTrade {
  Trades trades;

  WEFT_DEVICE void operator()(Index step) const {
    Trades::Link* const first = trades.first + trades.trade[step];
    Trades::Link seen = Trades::end;
    do {
      trades.next[step] = seen;
      seen = atomic_compare_exchange(first, seen, static_cast<Trades::Link>(step));
    } while (seen != trades.next[step]);
  }
};

struct FollowTrades {
  Trades trades;
  Index count;
  NumberSink out;

  WEFT_DEVICE void operator()(Index start) const {
    Index place = start, before = count, latest = last_trade(place, before);
    for (; latest < 0; latest = last_trade(place, before)) {
      before = place;
      place = trades.trade[place];
    }
    out.set(start, latest);
  }

  /// The last step before `before` that trades with `place`, or -1.
  WEFT_DEVICE Index last_trade(Index place, Index before) const {
    Index latest = -1;
    for (Trades::Link link = trades.first[place]; link != Trades::end; link = trades.next[link]) {
      const auto step = static_cast<Index>(link);
      if (step < before && step > latest) latest = step;
    }
    return latest;
  }
};

}  // namespace weft::detail::gpu::draws
