#pragma once

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/exponential.hpp"
#include "weft/cpu/thread_pool.hpp"

// The log-softmax of each row at one class. With many classes this saves cross-entropy most of its memory traffic, as
// neither the log-probabilities nor their gradient is ever written.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Dense (rows, classes) logits, and a class for each row.
template <class T>
struct ClassRows {
  Index rows, classes;
  const T* logits;
  const i64* ids;
};

/// `statistics` (rows, 2) gets each row's largest logit, and the sum of its exponentials once that is taken away.
template <class T, class Real = Compute<T>>
[[gnu::noinline]] void class_log_probability(const ClassRows<T>& r, Real* result, Real* statistics) {
  parallel_for(r.rows, grain_for(4 * r.classes), [=](Index begin, Index end) {
    constexpr Index run = 128 * lanes<T>;
    const Index whole = r.classes - r.classes % lanes<T>, rest = r.classes - whole;
    const auto in_tail = iota<SameWidthInt<Real>>() < rest;
    for (Index row = begin; row < end; ++row) {
      const T* const x = r.logits + row * r.classes;
      const Vec<Real> tail = load(x + whole, rest);
      Vec<Real> tops = where(in_tail, tail, -Ieee<Real>::infinity);
      for (Index at = 0; at < whole; at += lanes<T>) tops = max(load(x + at), tops);
      const Real top = max_lanes(tops);
      Vec<Real> totals = where(in_tail, exp(tail - top), 0);
      for (Index first = 0; first < whole; first += run) {
        Vec<Real> part = 0;
        for (Index at = first; at < smaller(first + run, whole); at += lanes<T>) part += exp(load(x + at) - top);
        totals += part;
      }
      statistics[2 * row] = top;
      const Real total = statistics[2 * row + 1] = sum_lanes(totals);
      result[row] = (static_cast<Real>(x[r.ids[row]]) - top) - static_cast<Real>(__builtin_log(total));
    }
  });
}

template <class T, class Real = Compute<T>>
[[gnu::noinline]] void class_log_probability_backward(const ClassRows<T>& r, const Real* statistics, const Real* grad,
                                                      T* result) {
  parallel_for(r.rows, grain_for(4 * r.classes), [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const T* const x = r.logits + row * r.classes;
      T* const out = result + row * r.classes;
      const Real top = statistics[2 * row], factor = -grad[row] / statistics[2 * row + 1];
      for (Index at = 0, count = r.classes; at < count; at += lanes<T>) {
        store(out + at, exp(load(x + at, count - at) - top) * factor, count - at);
      }
      const Real power = exp(Vec<Real>(static_cast<Real>(x[r.ids[row]]) - top))[0];
      out[r.ids[row]] = static_cast<T>(grad[row] + power * factor);
    }
  });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
