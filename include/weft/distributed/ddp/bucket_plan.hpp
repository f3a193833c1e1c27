#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "weft/distributed/ddp/flat.hpp"
#include "weft/distributed/ddp/options.hpp"
#include "weft/distributed/group.hpp"

namespace weft::detail::ddp {

inline constexpr Index default_bucket_bytes = Index{25} << 20, first_bucket_bytes = Index{1} << 20;

/// All that decides where a gradient goes. A conversion, or freezing, changes it.
struct Form {
  bool averaged = false;
  DType dtype = DType::f32;
  Device device = {};
  LayoutKind layout = LayoutKind::contiguous;
  Index size = 0;

  friend bool operator==(const Form&, const Form&) = default;
};

/// One parameter of a DDP module.
struct Member {
  Leaf& leaf() const { return static_cast<Leaf&>(*leaf_node); }

  std::string name;
  Ref<Identity> identity;
  Ref<Node> leaf_node = {};
  /// Null while it has no leaf, or another DDP module answers for it.
  Ref<LeafObserver> observer = {};
  Form form = {};
  /// Where its gradient lies, if that is averaged.
  Index bucket = -1, offset = 0;
  /// Whether a gradient has reached it since the last averaging.
  bool touched = false;
};

/// Gradients of one element type and device, which travel as one tensor.
struct Bucket {
  /// Its label has a checksum of the contents, so ranks whose buckets differ get an error rather than a wrong sum.
  dist::Group group;
  DType dtype;
  Device device;
  Index size = 0, members = 0;
};

template <class M = Member, class B = Bucket>
class BucketPlan {
 public:
  /// Until an order has been seen, the last parameter is expected first.
  void guess_order() {
    order_.clear();
    for (Index k = std::ssize(members); k-- > 0;) order_.push_back(k);
    is_guess = true;
  }

  /// `place(k)` says when the gradient of member k arrived, from 1 on, or is 0 if it never did.
  void learn_order(FunctionRef<Index(Index)> place) {
    const Array<Index> arrivals(std::ssize(members) + 1);
    Index count = 0;
    for (Index k = 0; k < std::ssize(members); ++k) {
      arrivals[place(k)] = k;
      count = larger(count, place(k));
    }
    order_.assign(arrivals.begin() + 1, arrivals.begin() + 1 + count);
    for (Index k = std::ssize(members); k-- > 0;) {
      if (place(k) == 0) order_.push_back(k);
    }
    is_guess = false;
  }

  /// Cuts the order into buckets, and numbers those by when they will be full.
  void cut(const dist::Group& group, const dist::DDPOptions& options) {
    struct Draft {
      Form form;
      Index limit, size = 0, count = 0, checksum = 0, first = 0, last = 0, number = 0;
      bool is_full() const { return size * size_of(form.dtype) >= limit; }
    };
    std::vector<Draft> drafts;
    std::vector<Number> draft_of(members.size(), -1);
    for (const Index k : order_) {
      M& member = members[k];
      if (!member.form.averaged) continue;
      const auto latest = std::find_if(drafts.rbegin(), drafts.rend(), [&](const Draft& draft) {
        return draft.form.dtype == member.form.dtype && draft.form.device == member.form.device;
      });
      draft_of[k] = drafts.rend() - latest - 1;
      if (draft_of[k] < 0 || latest->is_full()) {
        const Index limit =
            options.bucket_cap_bytes.value_or(draft_of[k] < 0 ? first_bucket_bytes : default_bucket_bytes);
        draft_of[k] = std::ssize(drafts);
        drafts.push_back({.form = member.form, .limit = limit, .first = k});
      }
      Draft& draft = drafts[draft_of[k]];
      member.offset = std::exchange(draft.size, draft.size + member.form.size);
      draft.checksum = checksum(concat({member.name, member.form.layout, member.form.size}), draft.checksum);
      draft.last = k;
      ++draft.count;
    }
    buckets.clear();
    for (const Index k : order_) {
      if (draft_of[k] < 0 || drafts[draft_of[k]].last != k) continue;
      Draft& draft = drafts[draft_of[k]];
      draft.number = std::ssize(buckets);
      buckets.push_back({group.labelled(concat({"DDP gradients from '", members[draft.first].name, "' to '",
                                                members[k].name, "', layout ", draft.checksum % 1'000'000'007})),
                         draft.form.dtype, draft.form.device, draft.size, draft.count});
    }
    for (std::size_t k = 0; k < members.size(); ++k)
      members[k].bucket = draft_of[k] < 0 ? -1 : drafts[draft_of[k]].number;
  }

  std::vector<M> members;
  std::vector<B> buckets;
  bool is_guess = true;

 private:
  using Number = decltype(M::bucket);

  std::vector<Number> order_;
};

}  // namespace weft::detail::ddp
