#pragma once

#include <utility>

#include "weft/tensor/tensor_base.hpp"

namespace weft {
namespace dist {

/// What can be asked of a DDP module without knowing what it wraps.
class AnyDDP {
 public:
  virtual Index bucket_cap_bytes() const = 0;
  virtual Index bucket_count() const = 0;
  /// Buckets travel in the order of their numbers. It is -1 for a tensor whose gradient this module does not average.
  virtual Index bucket_of(const TensorBase& parameter) const = 0;

 protected:
  ~AnyDDP() = default;
};

}  // namespace dist

namespace detail::ddp {

/// Lasts for one forward of a DDP module.
class ForwardScope {
 public:
  ForwardScope(const dist::AnyDDP& module, const void* reducer)
      : module_(module), reducer_(reducer), outer_(std::exchange(innermost_, this)) {}
  ForwardScope(const ForwardScope&) = delete;
  ForwardScope& operator=(const ForwardScope&) = delete;
  ~ForwardScope() { innermost_ = outer_; }

  static const dist::AnyDDP* innermost() { return innermost_ != nullptr ? &innermost_->module_ : nullptr; }

  static bool is_inside(const void* reducer) {
    const ForwardScope* scope = innermost_;
    while (scope != nullptr && scope->reducer_ != reducer) scope = scope->outer_;
    return scope != nullptr;
  }

 private:
  static inline constinit thread_local const ForwardScope* innermost_ = nullptr;

  const dist::AnyDDP& module_;
  const void* reducer_;
  const ForwardScope* outer_;
};

}  // namespace detail::ddp

namespace dist {

/// The innermost DDP module whose forward is running on this thread, or null.
inline const AnyDDP* active_ddp() { return detail::ddp::ForwardScope::innermost(); }

}  // namespace dist
}  // namespace weft
