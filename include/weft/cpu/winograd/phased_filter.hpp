#pragma once

#include "weft/core/conv_shape.hpp"
#include "weft/cpu/conv_operand.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// A 4 x 4 filter as the 2 x 2 one on the input's phases, stored channels-last.
template <class Real>
class PhasedFilter {
 public:
  explicit PhasedFilter(const ConvShape& shape)
      : inputs_(shape.in_channels), outputs_(shape.out_channels), pitch_(round_up(inputs_, lanes<Real>)) {}

  Real* reserve() { return storage_.reserve(outputs_ * item_size()); }

  [[gnu::noinline]] ConvInput<Real> read(const ConvInput<Real>& weight) {
    Real* const phased = reserve();
    parallel_for(outputs_, grain_for(item_size()), [&](Index begin, Index end) {
      const Scratch<Real> plain(item_size());
      for (Index output = begin; output < end; ++output) {
        weight.item(taps, inputs_).shifted(output * taps * inputs_).read(plain.data(), pitch_, taps, inputs_, true);
        Real* const item = phased + output * item_size();
        for_each_vector(
            [&](Index in_plain, Index in_phased) { store(item + in_phased, load(plain.data() + in_plain)); });
      }
    });
    return {phased, LayoutKind::channels_last};
  }

  [[gnu::noinline]] void write(const ConvOutput<Real>& weight) const {
    parallel_for(outputs_, grain_for(item_size()), [&](Index begin, Index end) {
      const Scratch<Real> plain(item_size());
      for (Index output = begin; output < end; ++output) {
        const Real* const item = storage_.data() + output * item_size();
        for_each_vector(
            [&](Index in_plain, Index in_phased) { store(plain.data() + in_plain, load(item + in_phased)); });
        weight.item(taps, inputs_).shifted(output * taps * inputs_).write(plain.data(), pitch_, taps, inputs_);
      }
    });
  }

 private:
  static constexpr Index taps = 16, phases = 4;

  Index item_size() const { return taps * pitch_; }

  /// Gives the two places of each vector of one output's weights.
  void for_each_vector(const auto& f) const {
    for (Index tap = 0; tap < taps; ++tap) {
      const Index y = tap / 4, x = tap % 4, short_tap = y / 2 * 2 + x / 2, phase = y % 2 * 2 + x % 2;
      for (Index channel = 0; channel < pitch_; channel += lanes<Real>) {
        f(tap * pitch_ + channel, (short_tap * pitch_ + channel) * phases + phase * lanes<Real>);
      }
    }
  }

  Index inputs_, outputs_, pitch_;
  LazyScratch<Real> storage_;
};

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
