#pragma once

#include <utility>

#include "weft/distributed/ddp/bucket_plan.hpp"
#include "weft/distributed/ddp/hooks.hpp"
#include "weft/distributed/ddp/replicate.hpp"

namespace weft::detail::ddp {

/// Who takes part in a step. Outside DDP::join, all do.
struct Attendance {
  /// False on a rank that has run out of batches, and sends zeros.
  bool present = true;
  /// The rank whose buffers and order of gradients count.
  int leader = 0;
  /// Corrects the average for the ranks that sent zeros, if set.
  void (*rescale)(const AnyTensor& bucket, double factor) = nullptr;
  double factor = 1;
};

/// The averaging of one backward pass. A gradient leaves its leaf as it arrives, is copied once into its bucket, and
/// comes back as a part of that. Buckets are new for each pass, so an earlier gradient is never overwritten.
template <class Plan = BucketPlan<>>
class Averaging {
 public:
  /// `step` counts the passes before this one.
  Averaging(Plan& plan, const dist::Group& group, const dist::DDPOptions& options, Ref<Sender> sender,
            const Attendance& attendance, Index step)
      : plan_(plan),
        group_(group),
        options_(options),
        sender_(std::move(sender)),
        attendance_(attendance),
        sampled_(step % std::ssize(plan.members)),
        entries_(std::ssize(plan.members)),
        parcels_(std::ssize(plan.buckets)) {}

  /// Keeps the parameters that `pass` will not reach from holding their buckets back.
  void skip_unreached(const BackwardPass& pass) {
    for (Index k = 0; k < entries_.size(); ++k) {
      if (is_awaited(k) && !pass.reaches(plan_.members[k].leaf())) pack(k);
    }
    send_full_buckets();
  }

  void arrived(Index k) {
    const auto& member = plan_.members[k];
    if (!is_awaited(k)) {
      fail("DDP", {"a backward() inside another added to the gradient of '", member.name, "' after it was sent, ",
                   "expected one gradient for each pass.\nUse checkpoint or grad in place of the inner backward()."});
    }
    if (const AnyTensor gradient = member.leaf().gradient(); gradient.defined() && gradient.requires_grad()) {
      fail("DDP", {"the gradient of '", member.name, "' was made with create_graph, which averaging would undo.\n",
                   "Use grad for the gradients that are differentiated again."});
    }
    pack(k);
    entries_[k].place = ++arrivals_;
    member.leaf().keep({});
    send_full_buckets();
  }

  /// Gives each leaf its average. What is wrong on any rank is thrown on all, and leaves them in step.
  void finish(bool failed = false) {
    ending_ = true;
    for (Index k = 0; k < entries_.size(); ++k) {
      if (is_awaited(k)) pack(k);
    }
    send_full_buckets();
    const Numbers report = own_report(failed);
    group_.all_reduce(report.tensor, dist::Reduce::max);
    const NoGrad unrecorded;
    for (Parcel& parcel : parcels_) {
      if (const Ref<Delivery> delivery = std::move(parcel.delivery)) delivery->complete();
      if (attendance_.rescale != nullptr) attendance_.rescale(AnyTensor(parcel.values), attendance_.factor);
    }
    for (Index k = 0; k < entries_.size(); ++k) {
      if (attendance_.present && (report[used + k] != 0 || entries_[k].place != 0)) hand_back(k);
      plan_.members[k].touched = false;
    }
    check(report);
    if (!plan_.is_guess) return;
    plan_.learn_order([&](Index k) { return report[used + entries_.size() + k]; });
    order_changed = true;
  }

  /// The pass has thrown. The other ranks are told if that can be done, and no gradient is lost.
  void abandon() noexcept {
    if (!ending_) ignoring_errors([&] { finish(true); });
    for (const Parcel& parcel : parcels_) {
      if (parcel.delivery) ignoring_errors([&] { parcel.delivery->complete(); });
    }
    for (Index k = 0; k < entries_.size(); ++k) {
      if (entries_[k].place != 0) hand_back(k);
    }
  }

  bool order_changed = false;

 private:
  struct Entry {
    /// Its part of its bucket, from when it is packed until it is handed back.
    Ref<Body> gradient;
    bool packed = false, counts = false;
    /// When it arrived, from 1 on.
    Index place = 0;
  };
  struct Parcel {
    Ref<Body> values;
    Index packed = 0;
    Ref<Delivery> delivery;
  };

  /// The ranks' reports are merged by their maximum, and 0 says nothing. From `used` on there is a flag for each
  /// member, and then, while the order is a guess, the leader's place for each.
  enum Field : Index { failed_rank, missing_member, highest_sample, lowest_sample, used };
  static constexpr i64 above_checksums = i64{1} << 62;

  static void ignoring_errors(FunctionRef<void()> action) noexcept {
    try {
      action();
    } catch (...) {  // the caller gets the exception that is already on its way
    }
  }

  bool is_awaited(Index k) const { return plan_.members[k].bucket >= 0 && !entries_[k].packed; }

  void pack(Index k) {
    const auto& member = plan_.members[k];
    const auto& bucket = plan_.buckets[member.bucket];
    Parcel& parcel = parcels_[member.bucket];
    if (!parcel.values) parcel.values = allocate(bucket.dtype, {bucket.size}, LayoutKind::contiguous, bucket.device);
    const AnyTensor own = attendance_.present ? member.leaf().gradient() : AnyTensor();
    Index offset = member.offset;
    entries_[k].gradient = lay_in(*parcel.values, offset, member.name, *member.identity->body, handle(own).get());
    entries_[k].packed = true;
    entries_[k].counts = member.touched && own.defined();
    ++parcel.packed;
  }

  // In the order of their numbers, which is the same on every rank, even if a later one is full first.
  void send_full_buckets() {
    const NoGrad unrecorded;
    for (; sent_ < parcels_.size() && parcels_[sent_].packed == plan_.buckets[sent_].members; ++sent_) {
      parcels_[sent_].delivery = sender_->send(plan_.buckets[sent_].group, {sent_, AnyTensor(parcels_[sent_].values)});
    }
  }

  void hand_back(Index k) noexcept {
    if (entries_[k].gradient) plan_.members[k].leaf().keep(AnyTensor(std::move(entries_[k].gradient)));
  }

  Numbers own_report(bool failed) const {
    const Index count = entries_.size();
    Numbers report(used + (plan_.is_guess ? 2 : 1) * count);
    if (!attendance_.present) return report;
    if (failed) report[failed_rank] = group_.rank() + 1;
    for (Index k = 0; k < count; ++k) {
      report[used + k] = entries_[k].counts ? 1 : 0;
      if (plan_.is_guess && group_.rank() == attendance_.leader) report[used + count + k] = entries_[k].place;
      if (entries_[k].packed && !plan_.members[k].touched && report[missing_member] == 0)
        report[missing_member] = (count - k) * group_.size() + group_.rank();
    }
    if (options_.check_replicas && plan_.members[sampled_].bucket >= 0) {
      report[highest_sample] = sample_checksum(plan_.members[sampled_].identity->body);
      report[lowest_sample] = above_checksums - report[highest_sample];
    }
    return report;
  }

  void check(const Numbers& report) const {
    if (report[failed_rank] != 0) {
      throw GroupFault(concat({"weft::DDP: backward threw on rank ", report[failed_rank] - 1,
                               ", so the gradients are incomplete.\nDrop them with zero_grad before the next pass."}));
    }
    if (const i64 missing = report[missing_member]; missing != 0 && !options_.find_unused_parameters) {
      fail("DDP", {"no gradient reached '", plan_.members[entries_.size() - missing / group_.size()].name, "' on rank ",
                   missing % group_.size(), ", expected one for every parameter that requires grad.\n",
                   "Freeze it, or pass {.find_unused_parameters = true}."});
    }
    if (report[highest_sample] + report[lowest_sample] > above_checksums) {
      fail("DDP",
           {"'", plan_.members[sampled_].name, "' differs between the ranks, expected the same weights on all.\n",
            "Give every rank the same checkpoint, learning rate and optimizer state, and take no step inside ",
            "no_sync. If that is meant, pass {.check_replicas = false}."});
    }
  }

  Plan& plan_;
  dist::Group group_;
  const dist::DDPOptions& options_;
  Ref<Sender> sender_;
  Attendance attendance_;
  Index sampled_;
  Array<Entry> entries_;
  Array<Parcel> parcels_;
  Index arrivals_ = 0, sent_ = 0;
  bool ending_ = false;
};

}  // namespace weft::detail::ddp
