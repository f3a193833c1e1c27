#pragma once

#include <cstddef>
#include <string>

#include "weft/core/collective.hpp"
#include "weft/core/ref.hpp"
#include "weft/gpu/view.hpp"

// Collectives run on streams of their own, beside the device's other work. Milestones put the two in order.
namespace weft::detail::gpu {

/// A point in a stream.
struct Milestone : Counted {
  virtual bool reached() const = 0;
  /// The device's other work from now on starts after this point. The host does not wait.
  virtual void hold_back() const noexcept = 0;
};

/// A collective that the ranks have agreed on.
struct Exchange {
  Collective kind;
  dist::Reduce op;
  int root;
  /// Row-major and not empty. They are apart, or the smaller is this rank's piece of the other.
  View out, in;
  /// If defined, `source` is copied to `in` first, and `out` to `target` last.
  View source, target;
  /// As many elements as workspace_size says.
  View workspace;
  /// For messages.
  std::string description;
};

/// Whom a communicator answers to, from a thread of its own.
struct Supervisor {
  /// In seconds, for each wait.
  virtual double timeout() const = 0;
  /// Tells the other ranks that this one does no more, and why. Only the first call counts.
  virtual void leave(const std::string& reason) = 0;

 protected:
  ~Supervisor() = default;
};

/// The GPUs of a group's ranks. It aborts what fails or takes too long, so no stream waits for it for ever.
struct Communicator : Counted {
  /// Queues `exchange` to start at `ready`. `end` gets the point after all that was queued, even if this throws.
  /// Ask fault() whether it has worked.
  virtual void enqueue(const Exchange& exchange, const Ref<Milestone>& ready, Ref<Milestone>& end) = 0;
  /// Why it has aborted, or nothing.
  virtual std::string fault() = 0;
};

struct Collectives {
  /// What one rank makes, and all connect with.
  struct Invitation {
    std::byte bytes[128];
  };

  virtual Invitation invite() = 0;
  /// Every rank calls it at once. `supervisor` outlives the result, and `name` is the rank's in messages.
  virtual Ref<Communicator> connect(const Invitation& invitation, int rank, int ranks, Device device,
                                    Supervisor& supervisor, const std::string& name) = 0;
  /// The point that the device's other work has been queued to.
  virtual Ref<Milestone> mark(Device device) = 0;
  virtual Index workspace_size(Collective kind, dist::Reduce op, const View& in, int ranks) = 0;

 protected:
  ~Collectives() = default;
};

}  // namespace weft::detail::gpu
