#pragma once

#include <cstdint>

#include "weft/distributed/ddp/averaging.hpp"

namespace weft::detail::ddp {

enum class Intent : std::uint8_t { none, buffers, gradients };

/// Inside DDP::join, the ranks that still have batches say what they are about to do, so that the others can follow.
class RollCall {
 public:
  using Rescale = decltype(Attendance::rescale);

  RollCall(const dist::Group& group, const dist::JoinOptions& options, Rescale rescale)
      : group_(group.labelled("DDP join")), options_(options), rescale_(rescale) {}

  /// A rank that has run out passes Intent::none, and gets that back once all have.
  Intent call(Intent own) {
    const Numbers intents(group_.size());
    intents[group_.rank()] = static_cast<i64>(own);
    group_.all_reduce(intents.tensor, dist::Reduce::max);
    int present = 0, leader = 0, absentee = -1;
    for (int rank = 0; rank < group_.size(); ++rank) {
      if (intents[rank] == 0) {
        absentee = rank;
        continue;
      }
      if (present++ == 0) leader = rank;
      if (intents[rank] == intents[leader]) continue;
      fail("DDP::join", {"one of ranks ", leader, " and ", rank, " is in a forward and the other in a backward, ",
                         "expected the same steps on all that have batches."});
    }
    if (present == 0) return Intent::none;
    if (absentee >= 0 && options_.throw_on_early_termination)
      fail("DDP::join", {"rank ", absentee, " has run out of batches, while rank ", leader, " has more."});
    const bool corrects = absentee >= 0 && !options_.divide_by_initial_world_size;
    attendance = {own != Intent::none, leader, corrects ? rescale_ : nullptr,
                  static_cast<double>(group_.size()) / present};
    return static_cast<Intent>(intents[leader]);
  }

  /// At the last call that any rank answered.
  Attendance attendance;

 private:
  dist::Group group_;
  dist::JoinOptions options_;
  Rescale rescale_;
};

}  // namespace weft::detail::ddp
