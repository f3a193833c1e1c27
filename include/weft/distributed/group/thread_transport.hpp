#pragma once

#include <pthread.h>

#include <cstring>
#include <ctime>
#include <mutex>
#include <string>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/distributed/group/transport.hpp"

namespace weft::detail {

/// Where the ranks of one process find each other.
struct Hub : Counted {
  /// A send that waits to be taken.
  struct Offer {
    Parcel* transfer = nullptr;
    int sender = 0;
    Offer* next = nullptr;
    bool taken = false;
  };

  struct Seat {
    Seat() {
      pthread_condattr_t attributes;
      pthread_condattr_init(&attributes);
      pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
      pthread_cond_init(&changed, &attributes);
      pthread_condattr_destroy(&attributes);
    }
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() { pthread_cond_destroy(&changed); }

    pthread_cond_t changed;
    /// Those that are meant for this rank: at most one from each sender on each tag.
    Offer* offers = nullptr;
    std::string farewell;
  };

  explicit Hub(int ranks) : seats(ranks) {}

  std::mutex mutex;
  Array<Seat> seats;
};

/// The receiver copies straight from the sender's memory. A rank that has to wait sleeps.
class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Ref<Hub> hub, int own_rank, double seconds, Combine kernel)
      : Transport(own_rank, static_cast<int>(hub->seats.size()), seconds, kernel), hub_(std::move(hub)) {}

  void transfer(Parcel* transfers, int count) override {
    const Array<Hub::Offer> offers(count);
    const double deadline = steady_seconds() + timeout();
    const std::lock_guard lock(hub_->mutex);
    for (int k = 0; k < count; ++k) {
      if (!transfers[k].outgoing) continue;
      Hub::Seat& receiver = seat(transfers[k].peer);
      offers[k] = {&transfers[k], rank, std::exchange(receiver.offers, &offers[k])};
      pthread_cond_broadcast(&receiver.changed);
    }
    while (true) {
      bool received = false, waiting = false, lost = has_left(rank);
      for (int k = 0; k < count; ++k) received = take(transfers[k]) || received;
      if (received) continue;
      for (int k = 0; k < count; ++k) {
        waiting = waiting || !transfers[k].done;
        lost = lost || (!transfers[k].done && has_left(transfers[k].peer));
      }
      if (!waiting) return;
      if (lost || steady_seconds() >= deadline) return withdraw(offers);
      sleep_until(deadline);
    }
  }

  void leave(const std::string& reason) override {
    const std::lock_guard lock(hub_->mutex);
    if (has_left(rank)) return;
    seat(rank).farewell = reason;
    for (Hub::Seat& other : hub_->seats) pthread_cond_broadcast(&other.changed);
  }

  std::string farewell_of(int peer) override {
    const std::lock_guard lock(hub_->mutex);
    return seat(peer).farewell;
  }

 private:
  Hub::Seat& seat(int of) const { return hub_->seats[of]; }
  bool has_left(int who) const { return !seat(who).farewell.empty(); }

  /// Takes the offer of `sender` on `tag` out of a list, if it is there.
  static Hub::Offer* unlink(Hub::Offer*& list, int sender, int tag) {
    Hub::Offer** link = &list;
    while (*link != nullptr && ((*link)->sender != sender || (*link)->transfer->tag != tag)) link = &(*link)->next;
    return *link == nullptr ? nullptr : std::exchange(*link, (*link)->next);
  }

  /// Carries out a receive if its send is there. The lock is let go meanwhile.
  bool take(Parcel& transfer) const {
    if (transfer.outgoing || transfer.done) return false;
    Hub::Offer* const offer = unlink(seat(rank).offers, transfer.peer, transfer.tag);
    if (offer == nullptr) return false;
    offer->taken = true;
    hub_->mutex.unlock();
    std::memcpy(transfer.data, offer->transfer->data, static_cast<std::size_t>(transfer.bytes));
    hub_->mutex.lock();
    transfer.done = offer->transfer->done = true;
    pthread_cond_broadcast(&seat(transfer.peer).changed);
    return true;
  }

  /// Takes back the sends that nobody has begun to read, and waits for the rest.
  void withdraw(const Array<Hub::Offer>& offers) const {
    for (const Hub::Offer& offer : offers) {
      if (offer.transfer != nullptr && !offer.taken)
        unlink(seat(offer.transfer->peer).offers, rank, offer.transfer->tag);
    }
    for (const Hub::Offer& offer : offers) {
      while (offer.taken && !offer.transfer->done) pthread_cond_wait(&seat(rank).changed, hub_->mutex.native_handle());
    }
  }

  /// For a minute at most, as the deadline may be infinite.
  void sleep_until(double deadline) const {
    const double soon = steady_seconds() + 60, wake = deadline < soon ? deadline : soon;
    const auto seconds = static_cast<std::time_t>(wake);
    const timespec when{seconds, static_cast<long>((wake - static_cast<double>(seconds)) * 1e9)};
    pthread_cond_timedwait(&seat(rank).changed, hub_->mutex.native_handle(), &when);
  }

  Ref<Hub> hub_;
};

}  // namespace weft::detail
