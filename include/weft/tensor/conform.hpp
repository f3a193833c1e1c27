#pragma once

#include "weft/tensor/op.hpp"

// Conversions between types that are known only at run time, for loading and for hooks. None is recorded.
namespace weft::detail {

/// to = from, for contiguous floating tensors of one shape, on one device.
[[gnu::noinline]] inline void convert_rows(const Body& to, const Body& from) {
  if (is_on_gpu(to)) return convert_on_gpu(to, from);
  const Index count = to.shape.numel();
  visit_floating(from.dtype, [&]<class T>(T) {
    visit_floating(to.dtype, [&]<class U>(U) {
      const T* const in = reinterpret_cast<const T*>(from.data());
      U* const out = reinterpret_cast<U*>(to.data());
      for (Index k = 0; k < count; ++k)
        out[k] = static_cast<U>(static_cast<Compute<U>>(static_cast<Compute<T>>(in[k])));
    });
  });
}

/// A contiguous copy of a plain floating tensor, in another floating type.
[[gnu::noinline]] inline Ref<Body> with_elements(const Body& source, DType dtype) {
  Ref<Body> result = allocate(dtype, source.shape, LayoutKind::contiguous, device_of(source));
  if (is_on_gpu(source)) {
    convert_on_gpu(*result, source);
  } else {
    convert_rows(*result, *rows_on_host(*detached(source)));
  }
  return result;
}

/// Whether two wrappers are of one subclass, with the same inner tensors defined.
inline bool same_parts(const Body& a, const Body& b) {
  if (!a.wrapped || !same_subclass(a, b)) return false;
  for (Index k = 0; k < a.wrapped->inner.size(); ++k) {
    if (!a.wrapped->inner[k].body != !b.wrapped->inner[k].body) return false;
  }
  return true;
}

/// `value` with the element type and subclass of `like`. Wrappers of one subclass convert inner tensor by inner tensor,
/// and others through their plain value. The element types are equal, or both floating.
[[gnu::noinline]] inline Ref<Body> conform(const Body& value, const Body& like) {
  if (same_parts(value, like) && (like.wrapped->coded_by_attributes || like.wrapped->aligns)) {
    if (value.dtype == like.dtype) return like.wrapped->align(detached(value));
  } else if (same_parts(value, like)) {
    return map_inner(*like.wrapped, [&](const InnerTensor& inner) {
      return conform(*value.wrapped->inner[&inner - like.wrapped->inner.begin()].body, *inner.body);
    });
  }
  if (value.wrapped) return conform(*value.wrapped->to_plain(), like);
  const Ref<Body> plain = value.dtype == like.dtype ? detached(value) : with_elements(value, like.dtype);
  return like.wrapped ? like.wrapped->align(like.wrapped->from_plain(plain)) : plain;
}

/// Hands a typed hook its gradient in the type that it was written for, and converts what it returns.
class GradientConverter final : public HookAdapter {
 public:
  explicit GradientConverter(const Slot& first) : first_(sample_of(first)) {}

  AnyTensor call(Hook& hook, const Slot& slot, const AnyTensor& gradient) const override {
    if (gradient.dtype() == first_->dtype && same_subclass(body(gradient), *first_)) return hook(gradient);
    const AnyTensor presented(conform(body(gradient), *first_));
    AnyTensor result = hook(presented);
    if (!result.defined() || result.is_same(presented)) return gradient;
    if (is_differentiating() && (gradient.requires_grad() || body(gradient).tangents)) {
      fail("register_hook", {"a hook from before a conversion replaced a gradient that is being differentiated.\n",
                             "Remove it, and register it on the converted parameter."});
    }
    // What is wrong with a result is for the engine to say.
    if (!is_floating(result.dtype()) || result.shape() != slot.shape || result.device().is_meta()) return result;
    return AnyTensor(conform(body(result), *sample_of(slot)));
  }

 private:
  /// A tensor of the element type and subclass that the slot's gradients have.
  static Ref<Body> sample_of(const Slot& slot) {
    return slot.wrapped_zeros ? slot.wrapped_zeros
                              : allocate(slot.ops->dtype, {}, LayoutKind::contiguous, Device::meta());
  }

  Ref<Body> first_;
};

/// Readies the hooks of `slot` for gradients of another type. Until those come, it changes nothing.
inline void adapt_hooks(const Slot& slot) {
  for (Hook* hook = slot.hooks.get(); hook != nullptr; hook = hook->next.get()) {
    if (hook->typed && !hook->adapter) hook->adapter = Ref<HookAdapter>(new GradientConverter(slot));
  }
}

}  // namespace weft::detail
