#pragma once

#include "weft/distributed/group/init.hpp"
#include "weft/distributed/group/mpi_library.hpp"
#include "weft/distributed/group/thread_transport.hpp"

#ifdef WEFT_MPI

#include <exception>
#include <mutex>
#include <string>
#include <vector>

namespace weft::detail {

/// Only messages between two ranks are used, as MPI's collectives can neither be given up nor say who is missing.
class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm world, int own_rank, int ranks, double seconds, Combine kernel)
      : Transport(own_rank, ranks, seconds, kernel), world_(world), farewells_(ranks) {}

  ~MpiTransport() override {
    const bool throwing = std::uncaught_exceptions() > 0;
    leave(concat({"rank ", rank, throwing ? " threw an exception." : " has returned without making this call."}));
    const std::lock_guard lock(library().mutex);
    std::erase(library().open, this);
  }

  static Ref<Transport> connect(double seconds, Combine kernel) {
    const std::lock_guard lock(library().mutex);
    if (!MpiLibrary::launched()) return Ref<Transport>(new ThreadTransport(Ref(new Hub(1)), 0, seconds, kernel));
    MPI_Comm world = library().new_world(seconds);
    int own_rank = 0, ranks = 0;
    MPI_Comm_rank(world, &own_rank);
    MPI_Comm_size(world, &ranks);
    library().open.reserve(library().open.size() + 1);
    return Ref<Transport>(library().open.emplace_back(new MpiTransport(world, own_rank, ranks, seconds, kernel)));
  }

  void transfer(Parcel* transfers, int count) override {
    std::vector<Flight> flights(count);
    std::unique_lock lock(library().mutex);
    if (!library().usable()) return say_farewell(concat({"rank ", rank, " can no longer use MPI."}));
    hear_farewells();
    // What a rank that has left still offers is stale.
    for (int k = 0; k < count; ++k) {
      if (has_left(rank) || has_left(transfers[k].peer)) return;
    }
    for (int k = 0; k < count; ++k) flights[k] = post(transfers[k]);
    for (const double start = steady_seconds(); library().usable();) {
      hear_farewells();
      const Progress progress = advance(flights);
      if (progress == Progress::done) return;
      const double waited = steady_seconds() - start;
      if (waited >= timeout()) library().note_silence();
      if (progress == Progress::lost || has_left(rank) || waited >= timeout()) return withdraw(flights);
      lock.unlock();
      pause_polling(waited, waiters.load(std::memory_order_relaxed) > 0);
      lock.lock();
    }
  }

  void leave(const std::string& reason) override {
    const std::lock_guard lock(library().mutex);
    say_farewell(reason);
    library().abandoned = library().abandoned || half_received_;
  }

  std::string farewell_of(int peer) override {
    const std::lock_guard lock(library().mutex);
    if (peer != rank && library().usable()) hear_farewells();
    return farewells_[peer].text;
  }

  void keep_alive(Ref<Counted> buffers) override {
    const std::lock_guard lock(library().mutex);
    if (loose_requests_) library().kept.push_back(std::move(buffers));
  }

 private:
  static constexpr int farewell_tag = 0;
  /// Short enough to be sent without a handshake.
  static constexpr std::size_t longest_farewell = 900;
  /// Seconds for what is already on its way.
  static constexpr double grace = 1;

  struct Farewell {
    std::string text;
    double heard_at = 0;
  };
  struct Text : Counted {
    std::string letters;
  };
  struct Flight {
    Parcel* transfer = nullptr;
    MPI_Request request = MPI_REQUEST_NULL;
    bool cancelled = false;
  };
  enum class Progress { done, waiting, lost };

  static MpiLibrary& library() { return MpiLibrary::instance(); }
  bool has_left(int who) const { return !farewells_[who].text.empty(); }

  /// The first of MPI's own errors is why this rank leaves.
  bool succeeds(int status) {
    if (status != MPI_SUCCESS) say_farewell(concat({"MPI failed on rank ", rank, ": ", mpi_error_text(status), "."}));
    return status == MPI_SUCCESS;
  }

  Flight post(Parcel& transfer) {
    Flight flight{&transfer};
    const int bytes = static_cast<int>(transfer.bytes), tag = transfer.tag + 1;
    succeeds(transfer.outgoing
                 ? MPI_Issend(transfer.data, bytes, MPI_BYTE, transfer.peer, tag, world_, &flight.request)
                 : MPI_Irecv(transfer.data, bytes, MPI_BYTE, transfer.peer, tag, world_, &flight.request));
    return flight;
  }

  void test(Flight& flight) {
    int over = 0, cancelled = 0;
    MPI_Status status;
    if (flight.request == MPI_REQUEST_NULL || !succeeds(MPI_Test(&flight.request, &over, &status))) return;
    if (over != 0) MPI_Test_cancelled(&status, &cancelled);
    flight.transfer->done = over != 0 && cancelled == 0;
  }

  /// A receive whose message has begun to arrive is not cancelled, and goes on.
  static void cancel_receive(Flight& flight) {
    if (flight.request == MPI_REQUEST_NULL || flight.transfer->outgoing || flight.cancelled) return;
    flight.cancelled = true;
    MPI_Cancel(&flight.request);
  }

  /// A farewell can overtake the end of its rank's last message, so it alone does not mean that a transfer is lost.
  Progress advance(std::vector<Flight>& flights) {
    Progress progress = Progress::done;
    for (Flight& flight : flights) {
      const Parcel& transfer = *flight.transfer;
      if (has_left(transfer.peer)) cancel_receive(flight);
      test(flight);
      if (transfer.done) continue;
      const bool untaken =
          transfer.outgoing && has_left(transfer.peer) && steady_seconds() > farewells_[transfer.peer].heard_at + grace;
      if (untaken || flight.request == MPI_REQUEST_NULL) return Progress::lost;
      progress = Progress::waiting;
    }
    return progress;
  }

  /// MPI cannot take back a send, so its memory is kept, and the farewell that follows warns the peer off it.
  void withdraw(std::vector<Flight>& flights) {
    const double start = steady_seconds();
    for (Flight& flight : flights) cancel_receive(flight);
    for (Flight& flight : flights) {
      for (test(flight); flight.cancelled && flight.request != MPI_REQUEST_NULL; test(flight)) {
        if (steady_seconds() > start + grace) break;
        pause_polling(steady_seconds() - start, true);
      }
      if (flight.request == MPI_REQUEST_NULL) continue;
      loose_requests_ = true;
      half_received_ = half_received_ || !flight.transfer->outgoing;
      MPI_Request_free(&flight.request);
    }
  }

  void say_farewell(const std::string& reason) {
    if (has_left(rank)) return;
    farewells_[rank].text = reason;
    if (!library().usable()) return;
    auto* const text = new Text;
    library().kept.emplace_back(text);
    text->letters = reason.substr(0, longest_farewell);
    std::vector<MPI_Request> requests(size, MPI_REQUEST_NULL);
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      const int length = static_cast<int>(text->letters.size());
      MPI_Isend(text->letters.data(), length, MPI_BYTE, peer, farewell_tag, world_, &requests[peer]);
    }
    int sent = 0;
    for (const double start = steady_seconds(); steady_seconds() < start + grace;) {
      if (MPI_Testall(size, requests.data(), &sent, MPI_STATUSES_IGNORE) != MPI_SUCCESS || sent != 0) break;
      pause_polling(steady_seconds() - start, true);
    }
  }

  void hear_farewells() {
    int found = 0, length = 0;
    MPI_Status status;
    while (succeeds(MPI_Iprobe(MPI_ANY_SOURCE, farewell_tag, world_, &found, &status)) && found != 0) {
      char text[longest_farewell];
      if (!succeeds(MPI_Recv(text, sizeof text, MPI_BYTE, status.MPI_SOURCE, farewell_tag, world_, &status))) return;
      MPI_Get_count(&status, MPI_BYTE, &length);
      farewells_[status.MPI_SOURCE] = {std::string(text, length), steady_seconds()};
    }
  }

  MPI_Comm world_;
  std::vector<Farewell> farewells_;
  bool loose_requests_ = false, half_received_ = false;
};

inline const bool mpi_is_installed = (connect_over_mpi = MpiTransport::connect, true);

}  // namespace weft::detail

#endif
