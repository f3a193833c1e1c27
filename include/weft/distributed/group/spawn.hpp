#pragma once

#include <pthread.h>

#include <concepts>
#include <exception>
#include <mutex>

#include "weft/core/checks.hpp"
#include "weft/core/generator.hpp"
#include "weft/cpu/combine.hpp"
#include "weft/distributed/group/group.hpp"
#include "weft/distributed/group/thread_transport.hpp"

namespace weft {
namespace detail {

/// The threads of one call of spawn.
class Crew {
 public:
  Crew(int ranks, FunctionRef<void(dist::Group&)> task, double timeout, Transport::Combine combine)
      : task_(task), ranks_(ranks), sharers_(static_cast<int>(smaller(Index{pool_sharers} * ranks, 1 << 16))) {
    const Ref<Hub> hub(new Hub(ranks));
    const Generator source = default_generator().take(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      ranks_[rank] = {this, Ref<Transport>(new ThreadTransport(hub, rank, timeout, combine)),
                      branch_seed(source, rank)};
    }
  }

  void run() {
    for (Rank& rank : ranks_) {
      rank.started = pthread_create(&rank.thread, nullptr, main, &rank) == 0;
      if (!rank.started) attempt(*rank.transport, [] { fail("spawn", {"the system refused to start a thread."}); });
    }
    for (const Rank& rank : ranks_) {
      if (rank.started) pthread_join(rank.thread, nullptr);
    }
    if (first_cause_ || first_fault_) std::rethrow_exception(first_cause_ ? first_cause_ : first_fault_);
  }

 private:
  struct Rank {
    Crew* crew = nullptr;
    Ref<Transport> transport;
    std::uint64_t seed = 0;
    pthread_t thread = {};
    bool started = false;
  };

  static void* main(void* erased) {
    const Rank& rank = *static_cast<const Rank*>(erased);
    pool_sharers = rank.crew->sharers_;
    manual_seed(rank.seed);
    rank.crew->attempt(*rank.transport, [&] {
      dist::Group world = GroupAccess::world(rank.transport);
      rank.crew->task_(world);
    });
    return nullptr;
  }

  /// However `action` ends, the other ranks are told.
  void attempt(Transport& transport, FunctionRef<void()> action) {
    std::string ending = "has returned without making this call.";
    try {
      action();
    } catch (const GroupFault& fault) {
      ending = concat({"threw: ", keep(first_fault_, fault.what())});
    } catch (const std::exception& error) {
      ending = concat({"threw: ", keep(first_cause_, error.what())});
    } catch (...) {
      ending = keep(first_cause_, "threw something that is no std::exception.");
    }
    transport.leave(concat({"rank ", transport.rank, " ", ending}));
  }

  /// Keeps the present exception if it is the first, and passes `text` on.
  const char* keep(std::exception_ptr& first, const char* text) {
    const std::lock_guard lock(mutex_);
    if (!first) first = std::current_exception();
    return text;
  }

  FunctionRef<void(dist::Group&)> task_;
  Array<Rank> ranks_;
  int sharers_;
  std::mutex mutex_;
  std::exception_ptr first_cause_, first_fault_;
};

}  // namespace detail

namespace dist {

/// Calls `f(world)` on a thread for each of `ranks` ranks, and returns when all have. If any throws, this rethrows the
/// first exception that is not the group's report of another.
///
/// A rank starts with default modes, as a process would, and with its share of get_num_threads(). Its generator has a
/// seed of its own, drawn from the caller's.
template <std::invocable<Group&> F>
void spawn(int ranks, F&& f, const SpawnOptions& options = {}) {
  detail::check_at_least("spawn", "ranks", ranks, 1);
  const auto task = [&](Group& world) { f(world); };
  detail::Crew(ranks, task, detail::checked_timeout("spawn", options), detail::kernels::combine<>).run();
}

}  // namespace dist
}  // namespace weft
