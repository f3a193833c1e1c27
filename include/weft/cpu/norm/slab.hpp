#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/allocator.hpp"
#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/sum_rows.hpp"
#include "weft/cpu/norm/tile_kernels.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// How a tensor is cut up. A slab holds whole groups, and is summed and then written while it is still in cache. It is
/// cut into tiles, which fix the order of every sum, and so depend on nothing but the sizes and the layouts.
struct SlabPlan {
  NormSizes whole, slab, tile;
  Index group_size;

  /// Each group spans `group_size` channels of `samples` samples.
  [[gnu::noinline]] SlabPlan(const NormSizes& sizes, Index samples, Index group_size, bool any_channels_last)
      : whole(sizes), slab{samples, sizes.channels, sizes.positions}, tile(slab), group_size(group_size) {
    // These also bound how many terms are added in float before double takes over.
    constexpr Index tile_elements = parallel_grain, longest_run = 128 * lanes<float>, most_samples = 64;
    if (any_channels_last) {
      constexpr Index widest = 1024, position_step = 128, most_positions = 512;
      tile.channels = round_up(ceil_div(slab.channels, ceil_div(slab.channels, widest)), lanes<float>);
      tile.positions = smaller(round_up(ceil_div(tile_elements, tile.channels), position_step), most_positions);
      tile.positions = smaller(tile.positions, slab.positions);
      tile.samples = smaller(ceil_div(most_samples, tile.positions), samples);
    } else {
      slab.channels =
          smaller(ceil_div(tile_elements / 2, samples * group_size * slab.positions) * group_size, slab.channels);
      tile.positions = smaller(slab.positions, longest_run);
      tile.samples = smaller(smaller(longest_run / tile.positions, most_samples), samples);
      tile.channels = smaller(ceil_div(tile_elements, tile.samples * tile.positions), slab.channels);
    }
  }

  Index slabs_across() const { return ceil_div(whole.channels, slab.channels); }

  /// The grain for a loop over `count` slabs. Threads share out either the slabs or each slab's tiles, whichever is
  /// the finer. They share large slabs in any case, so that only one has to fit in the cache.
  [[gnu::noinline]] Index grain(Index count) const {
    const Index threads = get_num_threads(), tiles = slab.numel() / parallel_grain;
    const bool share_tiles = tiles >= 8 * threads || (count < threads && tiles > count);
    return share_tiles ? count : ceil_div(parallel_grain, whole.numel() / count);
  }
};

/// One thread's workspace, which it moves from slab to slab.
template <class T>
class Slab {
  using C = Compute<T>;

 public:
  Slab(const SlabPlan& plan, const TileKernels<T>& kernels, const T* input, const T* grad, T* output)
      : plan_(plan),
        kernels_(kernels),
        input_(input),
        grad_(grad),
        output_(output),
        padded_(round_up(plan.slab.channels, lanes<float>)),
        runs_(ceil_div(plan.slab.positions, plan.tile.positions)),
        rows_(runs_ * ceil_div(plan.slab.samples, plan.tile.samples)),
        values_((coefficient_count + 2 * rows_) * padded_),
        totals_(2 * padded_) {
    clear(values_.data(), coefficient_count * padded_);
  }

  /// `across` counts slabs along the channels.
  void move_to(Index sample, Index across) {
    sample_ = sample;
    first_channel_ = across * plan_.slab.channels;
    channels_ = smaller(plan_.slab.channels, plan_.whole.channels - first_channel_);
  }

  Index first_channel() const { return first_channel_; }
  Index channels() const { return channels_; }
  /// How many elements a group has.
  double group_count() const {
    return static_cast<double>(plan_.slab.samples * plan_.group_size * plan_.slab.positions);
  }

  // Channels are counted from the slab's first. See tile_kernels.hpp for what these mean.
  C& center(Index channel) const { return values_[channel]; }
  C& input_scale(Index channel) const { return values_[padded_ + channel]; }
  C& grad_scale(Index channel) const { return values_[2 * padded_ + channel]; }
  C& shift(Index channel) const { return values_[3 * padded_ + channel]; }
  double& sum(Index channel) const { return totals_[channel]; }
  double& product(Index channel) const { return totals_[padded_ + channel]; }

  /// Fills in `sum` and `product`.
  [[gnu::noinline]] void sum_tiles() const {
    clear(partial_sums(), 2 * rows_ * padded_);
    run(kernels_.sum, false);
    sum_rows(partial_sums(), rows_, 2 * padded_, totals_.data());
  }

  void write_tiles() const { run(kernels_.write, should_stream()); }

  /// Sums about a guess at each group's mean, so that the input is read once. Where the guess proves so far out that
  /// the variance has lost digits, the sums are taken again about the mean that they gave. Read them with `moments`.
  void measure() const {
    const NormSizes& size = plan_.slab;
    constexpr int probes = 4;
    Index probe_offsets[probes];
    for (int probe = 0; probe < probes; ++probe) {
      const auto among = [&](Index count) { return count * (2 * probe + 1) / (2 * probes); };
      probe_offsets[probe] =
          offset(kernels_.input_is_channels_last, among(size.samples), among(plan_.group_size), among(size.positions));
    }
    for (Index first = 0; first < channels_; first += plan_.group_size) {
      const T* const group = input_ + first * (kernels_.input_is_channels_last ? 1 : size.positions);
      double guess = 0;
      for (const Index probe_offset : probe_offsets) guess += static_cast<C>(group[probe_offset]);
      center_group(first, guess / probes);
    }
    sum_tiles();
    bool again = false;
    for (Index first = 0; first < channels_; first += plan_.group_size) {
      if (const Moments found = moments(first); found.is_far_from(center(first))) {
        center_group(first, found.mean);
        again = true;
      }
    }
    if (again) sum_tiles();
  }

  /// Of the group that starts at channel `first`.
  [[gnu::noinline]] Moments moments(Index first) const {
    double offset = 0, square = 0;
    for (Index channel = first; channel < first + plan_.group_size; ++channel) {
      offset += sum(channel);
      square += product(channel);
    }
    return Moments::around(center(first), offset / group_count(), square / group_count());
  }

  void center_group(Index first, double mean) const {
    for (Index channel = first; channel < first + plan_.group_size; ++channel) center(channel) = static_cast<C>(mean);
  }

  /// Has a group written as (input - mean) * inverse_deviation * weight + bias.
  void set_forward(Index first, Moments moments, double eps, const C* weight, const C* bias) const {
    const double inverse_deviation = moments.inverse_deviation(eps);
    const auto rounded_mean = static_cast<C>(moments.mean);
    for (Index channel = first; channel < first + plan_.group_size; ++channel) {
      const double scale = inverse_deviation * parameter(weight, channel, 1);
      center(channel) = rounded_mean;
      input_scale(channel) = static_cast<C>(scale);
      shift(channel) = static_cast<C>(parameter(bias, channel, 0) - (moments.mean - rounded_mean) * scale);
    }
  }

  /// After sum_tiles about the rounded mean: turns each `product` into the weight's gradient (`sum` is the bias's), and
  /// has the group written as the input's gradient. With `fixed`, the moments did not depend on the input.
  void set_backward(Index first, Moments moments, double eps, const C* weight, bool fixed) const {
    const double scale = moments.inverse_deviation(eps), miss = moments.mean - center(first);
    double weighted_sum = 0, weighted_product = 0;
    for (Index channel = first; channel < first + plan_.group_size; ++channel) {
      const double factor = parameter(weight, channel, 1);
      product(channel) = (product(channel) - miss * sum(channel)) * scale;
      weighted_sum += factor * sum(channel);
      weighted_product += factor * product(channel);
      grad_scale(channel) = static_cast<C>(factor * scale);
    }
    const double share = -scale / group_count(), slope = weighted_product * share * scale;
    for (Index channel = first; channel < first + plan_.group_size; ++channel) {
      input_scale(channel) = fixed ? 0 : static_cast<C>(slope);
      shift(channel) = fixed ? 0 : static_cast<C>(weighted_sum * share - miss * slope);
    }
  }

 private:
  static constexpr Index coefficient_count = 4;
  // A typical size.
  static constexpr Index shared_cache_bytes = Index{32} << 20;

  static void clear(C* values, Index count) {
    __builtin_memset(values, 0, static_cast<std::size_t>(count) * sizeof(C));
  }

  C* partial_sums() const { return values_.data() + coefficient_count * padded_; }
  Index bytes_touched() const { return plan_.whole.numel() * Index{sizeof(T)} * (grad_ == nullptr ? 2 : 3); }

  double parameter(const C* values, Index channel, double absent) const {
    return values == nullptr ? absent : values[first_channel_ + channel];
  }

  Index offset(bool is_channels_last, Index sample, Index channel, Index position) const {
    const NormSizes& size = plan_.whole;
    const Index start = (sample_ + sample) * size.channels * size.positions, c = first_channel_ + channel;
    return start + (is_channels_last ? position * size.channels + c : c * size.positions + position);
  }

  bool should_stream() const {
    const Index row = kernels_.input_is_channels_last ? plan_.whole.channels : plan_.whole.positions;
    const bool aligned = row % lanes<T> == 0 && reinterpret_cast<std::uintptr_t>(output_) % vector_bytes == 0;
    return can_stream<T> && aligned && bytes_touched() > shared_cache_bytes;
  }

  [[gnu::noinline]] void run(void (*kernel)(const Tile<T>&), bool stream) const {
    const NormSizes &size = plan_.tile, &whole = plan_.whole;
    const Index columns = ceil_div(channels_, size.channels);
    parallel_for(rows_ * columns, grain_for(size.numel()), [&](Index begin, Index end) {
      for (Index index = begin; index < end; ++index) {
        // Tiles are numbered in the order in which they lie in memory.
        const bool by_rows = kernels_.input_is_channels_last || kernels_.grad_is_channels_last;
        const Index row = by_rows ? index / columns : index % rows_;
        const Index channel = (by_rows ? index % columns : index / rows_) * size.channels;
        const Index position = row % runs_ * size.positions, first_sample = row / runs_ * size.samples;
        C* const sums = partial_sums() + 2 * row * padded_ + channel;
        for (Index sample = first_sample; sample < smaller(first_sample + size.samples, plan_.slab.samples); ++sample) {
          const Index at = offset(kernels_.input_is_channels_last, sample, channel, position);
          kernel({.input = input_ + at,
                  .grad = grad_ == nullptr ? nullptr
                                           : grad_ + offset(kernels_.grad_is_channels_last, sample, channel, position),
                  .output = output_ == nullptr ? nullptr : output_ + at,
                  .channels = smaller(size.channels, channels_ - channel),
                  .positions = smaller(size.positions, whole.positions - position),
                  .channel_stride = whole.positions,
                  .position_stride = whole.channels,
                  .center = &center(channel),
                  .input_scale = &input_scale(channel),
                  .grad_scale = &grad_scale(channel),
                  .shift = &shift(channel),
                  .sums = sums,
                  .products = sums + padded_,
                  .prefetch = bytes_touched() > shared_cache_bytes / 3,
                  .stream = stream});
        }
      }
      if (stream) finish_streaming();
    });
  }

  const SlabPlan& plan_;
  const TileKernels<T>& kernels_;
  const T *input_, *grad_;
  T* output_;
  // Partial sums have a row for each run of positions in each block of samples.
  Index padded_, runs_, rows_;
  Scratch<C> values_;
  Scratch<double> totals_;
  Index sample_ = 0, first_channel_ = 0, channels_ = 0;
};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
