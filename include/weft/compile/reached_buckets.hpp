#pragma once

#include <utility>

#include "weft/core/list.hpp"
#include "weft/distributed/ddp/active.hpp"
#include "weft/tensor/record.hpp"

namespace weft::detail::graphs {

/// The buckets of the running DDP module whose parameters a compiled call has used so far.
class ReachedBuckets {
 public:
  /// Notes the buckets of an op's operands, and says whether any is new.
  bool reach_new(const CallTensors& operands) {
    const dist::AnyDDP* const ddp = dist::active_ddp();
    if (ddp == nullptr || !modes.grad_enabled) return false;
    if (std::exchange(ddp_, ddp) != ddp) buckets_ = {};
    const auto before = buckets_.size();
    for (const TensorBase* operand : operands.list()) {
      const Index bucket = operand->defined() && operand->requires_grad() ? ddp->bucket_of(*operand) : -1;
      if (bucket >= 0 && !buckets_.contains(bucket)) buckets_.push_back(bucket);
    }
    return buckets_.size() != before;
  }

 private:
  const dist::AnyDDP* ddp_ = nullptr;
  List<Index> buckets_;
};

}  // namespace weft::detail::graphs
