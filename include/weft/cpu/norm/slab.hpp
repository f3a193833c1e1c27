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
  /// Whole Twins, and whole cache lines.
  static constexpr Index step = 32;

  NormSizes whole, slab, tile;
  Index group_size;

  /// Each group spans `group_size` channels of `samples` samples.
  [[gnu::noinline]] SlabPlan(const NormSizes& sizes, Index samples, Index group_size, bool any_channels_last)
      : whole(sizes), slab{samples, sizes.channels, sizes.positions}, tile(slab), group_size(group_size) {
    // These also bound how many terms are added in float before double takes over.
    constexpr Index tile_elements = parallel_grain, longest_run = 128 * lanes<float>, most_samples = 64;
    if (any_channels_last) {
      // Rows of a few cache lines in either layout.
      constexpr Index most_positions = 256;
      const Index runs = ceil_div(slab.positions, most_positions);
      tile.positions = smaller(round_up(ceil_div(slab.positions, runs), step), slab.positions);
      tile.channels = round_up(smaller(tile_elements / tile.positions, slab.channels), step);
      tile.samples = smaller(ceil_div(most_samples, tile.positions), samples);
    } else {
      // A slab's width changes no sum, so where there are too few to go round, one takes all channels and is shared.
      const Index narrow = ceil_div(tile_elements / 2, samples * group_size * slab.positions) * group_size;
      const Index count = sizes.samples / samples * ceil_div(sizes.channels, narrow);
      if (count >= smaller(get_num_threads(), slab.numel() / tile_elements))
        slab.channels = smaller(narrow, slab.channels);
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
  [[gnu::noinline]] Slab(const SlabPlan& plan, const TileKernels<T>& kernels, const T* input, const T* grad, T* output)
      : plan_(plan),
        kernels_(kernels),
        input_(input),
        grad_(grad),
        output_(output),
        inverse_count_(1 / static_cast<double>(plan.slab.samples * plan.group_size * plan.slab.positions)),
        padded_(round_up(plan.slab.channels, SlabPlan::step)),
        runs_(ceil_div(plan.slab.positions, plan.tile.positions)),
        rows_(runs_ * ceil_div(plan.slab.samples, plan.tile.samples)),
        values_((coefficient_count + 2 * rows_) * padded_),
        totals_(2 * padded_),
        keeps_apart_(layouts_differ() && (output == nullptr || (is_large() && has_small_slabs()))),
        kept_grad_(keeps_apart_ ? plan.slab.numel() : 0) {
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
    run(kernels_.sum, distance_ahead(), false);
    sum_rows(partial_sums(), rows_, 2 * padded_, totals_.data());
  }

  /// A slab that is one run of memory is in cache by now, so the next is fetched meanwhile.
  void write_tiles() const {
    const bool one_run = !kernels_.input_is_channels_last && !layouts_differ();
    const Index next = plan_.slab.channels * plan_.slab.positions;
    run(kernels_.write, one_run ? next : distance_ahead(), should_stream());
  }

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
    for_group(first, [&](Index channel, auto zero) {
      offset += sum_lanes(load_as(zero, &sum(channel)));
      square += sum_lanes(load_as(zero, &product(channel)));
    });
    return Moments::around(center(first), offset * inverse_count_, square * inverse_count_);
  }

  [[gnu::noinline]] void center_group(Index first, double mean) const {
    for_group(first, [&](Index channel, auto zero) { store_as(&center(channel), decltype(zero)(mean)); });
  }

  /// Has a group written as (input - mean) * inverse_deviation * weight + bias.
  [[gnu::noinline]] void set_forward(Index first, Moments moments, double eps, const C* weight, const C* bias) const {
    const double inverse_deviation = moments.inverse_deviation(eps), miss = moments.mean - static_cast<C>(moments.mean);
    center_group(first, moments.mean);
    for_group(first, [&](Index channel, auto zero) {
      const auto scale = parameter(weight, channel, zero + 1) * inverse_deviation;
      store_as(&input_scale(channel), scale);
      store_as(&shift(channel), parameter(bias, channel, zero) - scale * miss);
    });
  }

  /// After sum_tiles about the rounded mean: turns each `product` into the weight's gradient (`sum` is the bias's), and
  /// has the group written as the input's gradient. With `fixed`, the moments did not depend on the input.
  [[gnu::noinline]] void set_backward(Index first, Moments moments, double eps, const C* weight, bool fixed) const {
    const double scale = moments.inverse_deviation(eps), miss = moments.mean - center(first);
    double weighted_sum = 0, weighted_product = 0;
    for_group(first, [&](Index channel, auto zero) {
      const auto factor = parameter(weight, channel, zero + 1), total = load_as(zero, &sum(channel));
      const auto standard = (load_as(zero, &product(channel)) - total * miss) * scale;
      store(&product(channel), standard);
      store_as(&grad_scale(channel), factor * scale);
      weighted_sum += sum_lanes(factor * total);
      weighted_product += sum_lanes(factor * standard);
    });
    const double share = -scale * inverse_count_, slope = fixed ? 0 : weighted_product * share * scale;
    const double level = fixed ? 0 : weighted_sum * share - miss * slope;
    for_group(first, [&](Index channel, auto zero) {
      store_as(&input_scale(channel), decltype(zero)(slope));
      store_as(&shift(channel), decltype(zero)(level));
    });
  }

  /// Adds each channel's `product` and `sum` to arrays that have an element for every channel of the tensor.
  void add_to(C* products, C* sums) const {
    for_channels(0, channels_, [&](Index channel, auto zero) {
      const Index at = first_channel_ + channel;
      store_as(products + at, load_as(zero, products + at) + load_as(zero, &product(channel)));
      store_as(sums + at, load_as(zero, sums + at) + load_as(zero, &sum(channel)));
    });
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

  /// Calls `visit(channel, zero)` for a few channels at a time, or one: `zero` has a double for each.
  [[gnu::always_inline]] static void for_channels(Index channel, Index end, const auto& visit) {
    constexpr int few = lanes<double> < 4 ? lanes<double> : 4;
    for (; channel + few <= end; channel += few) visit(channel, Vec<double, few>(0));
    for (; channel < end; ++channel) visit(channel, Vec<double, 1>(0));
  }
  [[gnu::always_inline]] void for_group(Index first, const auto& visit) const {
    for_channels(first, first + plan_.group_size, visit);
  }

  template <int N, class U>
  [[gnu::always_inline]] static Vec<double, N> load_as(Vec<double, N> /*like*/, const U* from) {
    return convert<double>(load<U, N>(from));
  }
  template <int N>
  [[gnu::always_inline]] static void store_as(C* to, Vec<double, N> value) {
    store(to, convert<C>(value));
  }
  template <int N>
  [[gnu::always_inline]] Vec<double, N> parameter(const C* values, Index channel, Vec<double, N> absent) const {
    return values == nullptr ? absent : load_as(absent, values + first_channel_ + channel);
  }

  Index offset(bool is_channels_last, Index sample, Index channel, Index position) const {
    const NormSizes& size = plan_.whole;
    const Index start = (sample_ + sample) * size.channels * size.positions, c = first_channel_ + channel;
    return start + (is_channels_last ? position * size.channels + c : c * size.positions + position);
  }

  Index row_stride(bool is_channels_last) const {
    return is_channels_last ? plan_.whole.channels : plan_.whole.positions;
  }

  bool layouts_differ() const {
    return grad_ != nullptr && kernels_.input_is_channels_last != kernels_.grad_is_channels_last;
  }
  bool is_large() const { return bytes_touched() > shared_cache_bytes * 3 / 4; }
  bool has_small_slabs() const {
    return plan_.slab.samples < plan_.whole.samples && plan_.slab.numel() * Index{sizeof(T)} <= shared_cache_bytes / 4;
  }

  bool should_stream() const {
    const Index row_bytes = row_stride(kernels_.input_is_channels_last) * Index{sizeof(T)};
    const bool aligned = (reinterpret_cast<std::uintptr_t>(output_) | row_bytes) % cache_line_bytes == 0;
    return can_stream<T> && aligned && is_large() && (keeps_apart_ || !layouts_differ());
  }

  /// From an element to one that the kernels come to a few thousand bytes later.
  [[gnu::noinline]] Index distance_ahead() const {
    const Index lead = 4096 / Index{sizeof(T)};
    const NormSizes &tile = plan_.tile, &whole = plan_.whole;
    if (kernels_.input_is_channels_last)
      return round_up(ceil_div(lead, tile.channels), channels_last_strip) * whole.channels;
    if (tile.samples > 1) return whole.channels * whole.positions;
    return ceil_div(lead, tile.positions) * whole.positions;
  }

  [[gnu::noinline]] void run(void (*kernel)(const Tile<T>&), Index ahead, bool stream) const {
    const NormSizes &size = plan_.tile, &whole = plan_.whole;
    const Index columns = ceil_div(channels_, size.channels), output_ahead = distance_ahead();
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
          T* const output = output_ == nullptr ? nullptr : output_ + at;
          kernel({.input = input_ + at,
                  .grad = grad_ == nullptr ? nullptr
                                           : grad_ + offset(kernels_.grad_is_channels_last, sample, channel, position),
                  .output = output,
                  .kept_grad = keeps_apart_ ? &kept_grad_[at - sample_ * whole.channels * whole.positions] : output,
                  .first_channel = first_channel_ + channel,
                  .channels = smaller(size.channels, channels_ - channel),
                  .positions = smaller(size.positions, whole.positions - position),
                  .stride = row_stride(kernels_.input_is_channels_last),
                  .grad_stride = row_stride(kernels_.grad_is_channels_last),
                  .center = &center(channel),
                  .input_scale = &input_scale(channel),
                  .grad_scale = &grad_scale(channel),
                  .shift = &shift(channel),
                  .sums = sums,
                  .products = sums + padded_,
                  .ahead = ahead,
                  .output_ahead = output_ahead,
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
  // One over the number of elements in a group.
  double inverse_count_;
  // Partial sums have a row for each run of positions in each block of samples.
  Index padded_, runs_, rows_;
  Scratch<C> values_;
  Scratch<double> totals_;
  // A turned gradient waits in the output, unless there is none, or a buffer that stays in cache lets it be streamed.
  bool keeps_apart_;
  Scratch<T> kept_grad_;
  Index sample_ = 0, first_channel_ = 0, channels_ = 0;
};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
