#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "weft/core/collective.hpp"
#include "weft/core/element.hpp"
#include "weft/core/ref.hpp"
#include "weft/core/shape.hpp"
#include "weft/core/tracer.hpp"
#include "weft/gpu/collectives.hpp"

namespace weft {
namespace dist {

/// A length of time, from a number of seconds or from any std::chrono::duration.
struct Seconds {
  constexpr Seconds(double seconds) : count(seconds) {}
  template <class Duration, class Period = typename Duration::period>
  constexpr Seconds(Duration duration) : count(static_cast<double>(duration.count()) * Period::num / Period::den) {}

  double count;
};

struct GroupOptions {
  /// How long a rank waits for another before it gives up.
  Seconds timeout = 600;
};
using SpawnOptions = GroupOptions;

}  // namespace dist

namespace detail {

inline double checked_timeout(std::string_view op, const dist::GroupOptions& options) {
  const double seconds = options.timeout.count;
  if (!(seconds > 0)) fail(op, {"'timeout' is ", seconds, " s, expected more than 0."});
  return seconds;
}

/// One message to or from another rank. Those with the same ends and tag arrive in order.
struct Parcel {
  int peer = 0;
  int tag = 0;
  bool outgoing = false;
  std::byte* data = nullptr;
  Index bytes = 0;
  bool done = false;
};

/// One rank's connection to all the others, which its groups share. It only moves bytes and tells who has left: the
/// checks and the algorithms are written once, above it. Any thread may call it.
class Transport : public Counted, public gpu::Supervisor {
 public:
  using Combine = void (*)(dist::Reduce, DType, std::byte*, const std::byte* const*, int, Index);

  Transport(int own_rank, int ranks, double seconds, Combine kernel)
      : rank(own_rank), size(ranks), combine(kernel), timeout_(seconds) {}

  /// Carries these out together. A send is done only once its peer is taking it. This returns early, with no more to
  /// be written, when the time is up, or when this rank or the peer of one that is not done has left.
  virtual void transfer(Parcel* transfers, int count) = 0;
  /// Empty unless `peer`, which may be this rank, is known to have left.
  virtual std::string farewell_of(int peer) = 0;
  /// Gets the owner of the memory of a transfer that failed, in case that could not be withdrawn.
  virtual void keep_alive(Ref<Counted> /*buffers*/) {}

  /// A tag that no other group of this rank receives on, and the two after it. The world's is 0.
  int take_tags() { return next_tag_.fetch_add(3); }

  double timeout() const final { return timeout_.load(std::memory_order_relaxed); }
  void set_timeout(double seconds) { timeout_.store(seconds, std::memory_order_relaxed); }

  const int rank, size;
  /// The kernel of reductions. Whoever makes a transport passes it, so that other programs do not compile it.
  const Combine combine;
  /// Longer runs of bytes are split, as MPI counts in `int`.
  Index largest_message = Index{1} << 30;
  /// How many threads have nothing to do until a transfer ends. A transport that polls is then in a hurry.
  std::atomic<int> waiters{0};

 private:
  std::atomic<double> timeout_;
  std::atomic<int> next_tag_{3};
};

}  // namespace detail
}  // namespace weft
