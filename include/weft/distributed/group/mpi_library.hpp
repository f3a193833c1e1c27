#pragma once

// The target weft::mpi defines WEFT_MPI. Other programs need no mpi.h.
#ifdef WEFT_MPI

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <vector>

#include "weft/cpu/thread_pool.hpp"
#include "weft/distributed/group/transport.hpp"

namespace weft::detail {

[[gnu::cold]] inline std::string mpi_error_text(int status) {
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  return text;
}

inline void check_mpi(std::string_view call, int status) {
  if (status != MPI_SUCCESS) fail("init", {call, " failed: ", mpi_error_text(status), "."});
}

/// Between two looks at a request, as MPI's own waits spin. A thread stays awake only if it holds up someone, and only
/// for a while. Otherwise it sleeps, a little longer each time, and leaves the core to the thread that computes.
inline void pause_polling(double waited, bool urgent) {
  constexpr double awake = 0.02, shortest = 50e-6, longest = 1e-3;
  if (urgent && waited < awake) {
    sched_yield();
    return;
  }
  const double seconds = waited / 4 < longest - shortest ? shortest + waited / 4 : longest;
  const timespec length{0, static_cast<long>(seconds * 1e9)};
  nanosleep(&length, nullptr);
}

/// The process's use of MPI, from its start to the exit.
class MpiLibrary {
 public:
  static MpiLibrary& instance() {
    static auto* const library = new MpiLibrary;
    return *library;
  }

  /// A lone process is kept from MPI, which would start a daemon for it, and abort if it could not.
  static bool launched() {
    for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK", "PMI_ID", "MPIRUN_RANK", "SLURM_STEP_ID",
                             "PALS_RANKID", "ALPS_APP_PE"}) {
      if (std::getenv(name) != nullptr) return true;
    }
    int started = 0;
    MPI_Initialized(&started);
    return started != 0;
  }

  /// Held around every call of MPI, and for all that follows here.
  std::mutex mutex;

  bool usable() const {
    int finalised = 0;
    MPI_Finalized(&finalised);
    return finalised == 0 && !abandoned;
  }

  /// A communicator of all the ranks. It is never freed: MPI would give its number, and its late messages, to another.
  MPI_Comm new_world(double timeout) {
    if (!usable()) fail("init", {"MPI has been finalised, or was given up after a fault, and cannot start again."});
    if (at_exit_ == MPI_COMM_NULL) start();
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi("MPI_Comm_idup", MPI_Comm_idup(for_worlds_, &newest_, &request));
    if (!completes(request, timeout)) {
      abandoned = true;
      fail("init", {"not every rank called it within the timeout of ", timeout, " s."});
    }
    check_mpi("MPI_Comm_set_errhandler", MPI_Comm_set_errhandler(newest_, MPI_ERRORS_RETURN));
    patience_at_exit_ = timeout;
    return newest_;
  }

  /// A rank that has been silent for the whole timeout is not given another at exit, only time for the rest to save.
  void note_silence() {
    constexpr double time_to_save = 30;
    if (patience_at_exit_ > time_to_save) patience_at_exit_ = time_to_save;
  }

  /// Set when MPI could write to memory that is no longer its own, if it were ever called again.
  bool abandoned = false;
  /// The ranks that have yet to leave, and the memory of the sends that were never taken.
  std::vector<Transport*> open;
  std::vector<Ref<Counted>> kept;

 private:
  void start() {
    int started = 0, level = MPI_THREAD_SINGLE;
    MPI_Initialized(&started);
    if (started == 0) {
      check_mpi("MPI_Init_thread", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
      MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
      owned_ = true;
    }
    check_mpi("MPI_Query_thread", MPI_Query_thread(&level));
    if (level < MPI_THREAD_SERIALIZED) {
      fail("init", {"MPI provides thread level ", level, ", expected MPI_THREAD_SERIALIZED or more.\n",
                    "Leave it to dist::init to start MPI, or ask MPI_Init_thread for that level."});
    }
    for (MPI_Comm* own : {&for_worlds_, &at_exit_}) {
      check_mpi("MPI_Comm_dup", MPI_Comm_dup(MPI_COMM_WORLD, own));
      MPI_Comm_set_errhandler(*own, MPI_ERRORS_RETURN);
    }
    share_cores();
    std::atexit([] { instance().finish(); });
  }

  /// Ranks that may run on the same cores divide them.
  void share_cores() const {
    int first_core = 0, sharers = 1;
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
      while (first_core < CPU_SETSIZE - 1 && !CPU_ISSET(first_core, &allowed)) ++first_core;
    }
#endif
    MPI_Comm machine = MPI_COMM_NULL, cores = MPI_COMM_NULL;
    check_mpi("MPI_Comm_split_type",
              MPI_Comm_split_type(for_worlds_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    check_mpi("MPI_Comm_split", MPI_Comm_split(machine, first_core, 0, &cores));
    MPI_Comm_size(cores, &sharers);
    MPI_Comm_free(&cores);
    MPI_Comm_free(&machine);
    if (std::getenv("WEFT_NUM_THREADS") != nullptr) return;
    set_num_threads(static_cast<int>(larger(get_num_threads() / sharers, 1)));
  }

  static bool completes(MPI_Request& request, double seconds) {
    int done = 0;
    for (const double start = steady_seconds(); MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS;) {
      const double waited = steady_seconds() - start;
      if (done != 0 || waited >= seconds) break;
      pause_polling(waited, true);
    }
    return done != 0;
  }

  /// MPI_Finalize would wait for ever for a rank that is lost, so it is called only once all have come this far.
  void finish() {
    if (getpid() != process_) return;  // a forked child is no rank
    std::unique_lock lock(mutex);
    const std::vector<Transport*> leaving = open;
    lock.unlock();
    for (Transport* rank : leaving) rank->leave(concat({"rank ", rank->rank, " has exited without making this call."}));
    lock.lock();
    if (!owned_ || !usable()) return;
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Ibarrier(at_exit_, &request) == MPI_SUCCESS && completes(request, patience_at_exit_)) {
      MPI_Finalize();
    } else {
      abandoned = true;
      std::fputs("weft: not every rank reached its exit in time, so this one goes without MPI_Finalize.\n", stderr);
    }
  }

  bool owned_ = false;
  pid_t process_ = getpid();
  double patience_at_exit_ = 0;
  MPI_Comm for_worlds_ = MPI_COMM_NULL, at_exit_ = MPI_COMM_NULL, newest_ = MPI_COMM_NULL;
};

}  // namespace weft::detail

#endif
