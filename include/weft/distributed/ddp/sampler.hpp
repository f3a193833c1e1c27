#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/data/data_loader.hpp"
#include "weft/distributed/group.hpp"

// Every rank works out the same joined batch, as one process would, and takes its share of it.
namespace weft {
namespace dist {

struct ShardingOptions {
  /// For each rank.
  Index batch_size = 1;
  /// A new order for each epoch.
  bool shuffle = false;
  /// Leaves out an epoch's last joined batch if it is short.
  bool drop_last = false;
  std::uint64_t seed = 0;
  /// Repeats samples of a short last batch until all shares are equal. Otherwise some are one less, and may be empty.
  bool pad = true;
};

}  // namespace dist

namespace detail::ddp {

template <class Samples>
Array<Index> share_of(const Samples& joined, int rank, int ranks, bool pad) {
  const auto count = static_cast<Index>(joined.size());
  const Index padded = pad ? (count + ranks - 1) / ranks * ranks : count, first = padded * rank / ranks;
  Array<Index> share(padded * (rank + 1) / ranks - first);
  for (Index k = 0; k < share.size(); ++k) share[k] = joined[(first + k) % count];
  return share;
}

/// `options` for the joined batch. Ranks that disagreed about it would overlap, so all of them throw.
template <class Options>
Options joined(std::string_view op, Index samples, const dist::Group& group, Options options) {
  group
      .labelled(concat({op, " of ", samples, " samples, batch_size ", options.batch_size, ", shuffle ", options.shuffle,
                        ", drop_last ", options.drop_last, ", seed ", options.seed}))
      .barrier();
  options.batch_size = smaller(check_at_least(op, "batch_size", options.batch_size, 1), Index{1} << 40) * group.size();
  return options;
}

/// A data set whose samples are numbers, and which fetches one rank's share of them when they are collated.
template <class D>
struct SharedOut {
  Index size() const { return static_cast<Index>(dataset.size()); }
  Index operator[](Index sample) const { return sample; }

  template <class Samples>
  auto collate(const Samples& samples) const {
    const Generator own(branch_seed(Generator(default_generator().seed()), static_cast<std::uint64_t>(rank)));
    return make_batch(dataset, share_of(samples, rank, ranks, true), own, /*pinned=*/false);
  }

  D dataset;
  int rank, ranks;
};

}  // namespace detail::ddp

namespace dist {

/// The numbers of this rank's samples, batch by batch. Together the ranks' batches are those of a loader whose
/// batch_size is theirs times the size of the group. Making one is collective.
///
///     dist::ShardingSampler sampler(images.size(0), world, {.batch_size = 32, .shuffle = true});
///     for (const auto& picks : sampler) step(images[picks], labels[picks]);
class ShardingSampler : public detail::LoaderPosition<> {
 public:
  using Batch = Tensor<i64>;

  ShardingSampler(Index samples, const Group& group, const ShardingOptions& options = {})
      : LoaderPosition(op, samples, detail::ddp::joined(op, samples, group, options)),
        rank_(group.rank()),
        ranks_(group.size()),
        pad_(options.pad) {}

  /// One epoch runs on into the next.
  Batch next() {
    const auto share = detail::ddp::share_of(order_.samples_of(position_), rank_, ranks_, pad_);
    Batch picks(detail::allocate(DType::i64, {share.size()}, LayoutKind::contiguous));
    for (Index k = 0; k < share.size(); ++k) picks.data()[k] = share[k];
    ++position_;
    return picks;
  }

  /// A range-for runs to the end of the current epoch.
  template <class Self = ShardingSampler>
  detail::EpochIterator<Self> begin() {
    return detail::EpochIterator<Self>(*this);
  }
  detail::EpochEnd end() const { return {}; }

 private:
  static constexpr std::string_view op = "ShardingSampler";

  int rank_, ranks_;
  bool pad_;
};

/// A data::DataLoader that fetches only the samples that a ShardingSampler would pick. `batch_size` is for each rank.
template <class D>
class ShardingLoader : public data::DataLoader<detail::ddp::SharedOut<D>> {
  static_assert(data::Dataset<D>, "weft: a data set needs size() and a const operator[].");

 public:
  /// Keeps a temporary `dataset`, and refers to any other.
  ShardingLoader(D&& dataset, const Group& group, const data::DataLoaderOptions& options = {})
      : ShardingLoader(detail::ddp::joined("ShardingLoader", static_cast<Index>(dataset.size()), group, options),
                       std::forward<D>(dataset), group) {}

 private:
  ShardingLoader(const data::DataLoaderOptions& joined, D&& dataset, const Group& group)
      : ShardingLoader::DataLoader({std::forward<D>(dataset), group.rank(), group.size()}, joined) {}
};

template <class D>
ShardingLoader(D&&, const Group&, const data::DataLoaderOptions& = {}) -> ShardingLoader<D>;

}  // namespace dist
}  // namespace weft
