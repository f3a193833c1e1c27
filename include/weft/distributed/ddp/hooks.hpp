#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "weft/distributed/group.hpp"
#include "weft/tensor/cast.hpp"

// How a bucket of gradients gets from each rank's own values to the ranks' average.
namespace weft {
namespace dist {

/// What a communication hook is given.
struct GradientBucket {
  Index index;
  /// This rank's gradients end to end, with one axis. A hook has to leave the average over the ranks here.
  AnyTensor values;
};

/// A communication hook that sends float and double gradients as 16-bit numbers: `CompressTo<bf16>{}`.
template <Floating T>
struct CompressTo {
  static_assert(sizeof(T) == 2, "weft: gradients can be compressed to bf16 or f16.");

  auto operator()(const Group& group, const GradientBucket& bucket) const {
    const AnyTensor values = bucket.values;
    AnyTensor sent = values;
    if (values.dtype() == DType::f32) sent = cast<T>(values.as<float>());
    if (values.dtype() == DType::f64) sent = cast<T>(values.as<double>());
    return [values, sent, work = group.all_reduce_async(sent, Reduce::avg)] {
      work.wait();
      if (values.dtype() == DType::f32) values.copy_(cast<float>(sent.as<T>()));
      if (values.dtype() == DType::f64) values.copy_(cast<double>(sent.as<T>()));
    };
  }
};

}  // namespace dist

namespace detail::ddp {

/// A bucket that is on its way.
class Delivery : public Counted {
 public:
  virtual void complete() = 0;
};

class Sender : public Counted {
 public:
  /// Null if the average is there already.
  virtual Ref<Delivery> send(dist::Group& group, const dist::GradientBucket& bucket) = 0;
};

template <class Pending>
class DeliveryOf final : public Delivery {
 public:
  explicit DeliveryOf(Pending pending) : pending_(std::move(pending)) {}

  void complete() override {
    if constexpr (std::same_as<Pending, dist::Work>) {
      pending_.wait();
    } else {
      static_assert(std::invocable<Pending&>,
                    "weft: a communication hook returns nothing, a dist::Work, or a function that completes its job.");
      if constexpr (std::invocable<Pending&>) pending_();
    }
  }

 private:
  Pending pending_;
};

template <class F>
class SenderOf final : public Sender {
 public:
  explicit SenderOf(F hook) : hook_(std::move(hook)) {}

  Ref<Delivery> send(dist::Group& group, const dist::GradientBucket& bucket) override {
    if constexpr (std::is_void_v<decltype(hook_(group, bucket))>) {
      hook_(group, bucket);
      return {};
    } else {
      return Ref<Delivery>(new DeliveryOf<decltype(hook_(group, bucket))>(hook_(group, bucket)));
    }
  }

 private:
  F hook_;
};

struct PlainAverage {
  dist::Work operator()(const dist::Group& group, const dist::GradientBucket& bucket) const {
    return group.all_reduce_async(bucket.values, dist::Reduce::avg);
  }
};

}  // namespace detail::ddp
}  // namespace weft
