#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/data/batch_order.hpp"
#include "weft/data/collate.hpp"
#include "weft/data/workers.hpp"

namespace weft {
namespace data {

/// Anything with `size()` and a const `operator[]`, which several threads may call at once.
template <class D>
concept Dataset = requires(const std::remove_reference_t<D>& dataset, Index item) {
  { dataset.size() } -> std::convertible_to<Index>;
  dataset[item];
};

struct DataLoaderOptions {
  Index batch_size = 1;
  /// A new order for each epoch.
  bool shuffle = false;
  /// Leaves out an epoch's last batch if it is short.
  bool drop_last = false;
  /// Decides the order, and the random numbers that the data set draws.
  std::uint64_t seed = 0;
  /// Threads that make batches ahead of time. With 0, each is made when it is asked for.
  Index num_workers = 1;
  /// How many batches may be ahead, for each worker.
  Index prefetch_factor = 2;
  /// Puts the batches' CPU tensors in pinned memory, from which a GPU copies them directly.
  bool pin_memory = false;
};

}  // namespace data

namespace detail {

template <class X>
void pin_tensors(X& batch) {
  if constexpr (TensorHandle<X>) {
    if constexpr (std::is_copy_assignable_v<X>) {
      if (batch.defined() && batch.device().is_cpu()) batch = X(placed_on(body(batch), Device::cpu(), true, true));
    }
  } else if constexpr (Reflected<X>) {
    for_each_field(batch, [](std::string_view /*name*/, auto& field) { pin_tensors(field); });
  } else if constexpr (OptionalLike<X>) {
    if (batch) pin_tensors(*batch);
  } else if constexpr (requires { std::get<0>(batch); } && TupleLike<X>) {
    std::apply([](auto&... part) { (pin_tensors(part), ...); }, batch);
  } else if constexpr (MapLike<X> || ListLike<X>) {
    for (auto&& item : batch) pin_tensors(item);
  }
}

template <class D>
auto make_batch(const D& dataset, const Array<Index>& picks, Generator generator, bool pinned) {
  const GeneratorScope seeded(generator);
  const NoGrad unrecorded;
  const OnDevice as_on_a_worker(Device::cpu());
  std::vector<std::remove_cvref_t<decltype(dataset[Index{}])>> samples;
  samples.reserve(static_cast<std::size_t>(picks.size()));
  for (const Index pick : picks) samples.push_back(dataset[pick]);
  auto batch = [&] {
    if constexpr (requires { dataset.collate(std::move(samples)); }) {
      return dataset.collate(std::move(samples));
    } else {
      return data::collate(samples);
    }
  }();
  if (pinned) pin_tensors(batch);
  return batch;
}

}  // namespace detail

namespace data {

/// Collated batches of a data set, made ahead of time on other threads. They are the same, bit for bit, for any number
/// of workers. A data set that has `collate(samples)` makes its own batches.
///
///     data::DataLoader loader(dataset, {.batch_size = 32, .shuffle = true, .num_workers = 4});
///     for (const auto& [images, labels] : loader) ...
template <class D>
class DataLoader : public detail::LoaderPosition<> {
  static_assert(Dataset<D>, "weft: a data set needs size() and a const operator[].");
  using Source = std::remove_cvref_t<D>;

 public:
  using Batch = decltype(detail::make_batch(std::declval<const Source&>(), {}, Generator(), false));

  /// Keeps a temporary `dataset`, and refers to any other, which must not change while the loader lives.
  explicit DataLoader(D&& dataset, const DataLoaderOptions& options = {})
      : LoaderPosition("DataLoader", static_cast<Index>(dataset.size()), options),
        dataset_(std::forward<D>(dataset)),
        pinned_(options.pin_memory),
        ahead_(checked_depth(options)),
        workers_(options.num_workers) {}

  /// The next batch. One epoch runs on into the next. What the data set throws is thrown here, in that batch's turn,
  /// and the next call goes on with the batch after it.
  Batch next() {
    order_.check_has_batches();
    if (!workers_.any()) {
      const Index position = position_++;
      return detail::make_batch(dataset_, order_.samples_of(position), order_.generator_of(position), pinned_);
    }
    if (jumps_ != jumps_seen_) {
      workers_.cancel();
      submitted_ = position_;
      jumps_seen_ = jumps_;
    }
    submit_through(position_ + ahead_.size() - 1);
    const detail::Ref<Request> request = std::move(ahead_[position_++ % ahead_.size()]);
    submit_through(position_ + ahead_.size() - 1);
    workers_.wait(*request);
    return std::move(*request->batch);
  }

  /// A range-for runs to the end of the current epoch.
  detail::EpochIterator<DataLoader> begin() { return detail::EpochIterator<DataLoader>(*this); }
  detail::EpochEnd end() const { return {}; }

 private:
  struct Request : detail::Errand {
    Request(const Source& from, detail::Array<Index> wanted, Generator seeded, bool pins)
        : dataset(from), picks(std::move(wanted)), generator(seeded), pinned(pins) {}
    void run() override { batch.emplace(detail::make_batch(dataset, picks, generator, pinned)); }

    const Source& dataset;
    detail::Array<Index> picks;
    Generator generator;
    bool pinned;
    std::optional<Batch> batch;
  };

  static Index checked_depth(const DataLoaderOptions& options) {
    detail::check_between("DataLoader", "num_workers", options.num_workers, 0, 1024);
    detail::check_between("DataLoader", "prefetch_factor", options.prefetch_factor, 1, 1024);
    return options.num_workers * options.prefetch_factor;
  }

  void submit_through(Index last) {
    for (; submitted_ <= last; ++submitted_) {
      detail::Ref<Request>& slot = ahead_[submitted_ % ahead_.size()];
      slot =
          detail::Ref(new Request(dataset_, order_.samples_of(submitted_), order_.generator_of(submitted_), pinned_));
      workers_.submit(detail::Ref<detail::Errand>::share(slot.get()));
    }
  }

  D dataset_;
  bool pinned_;
  /// Batch n waits at n modulo the size.
  detail::Array<detail::Ref<Request>> ahead_;
  Index submitted_ = 0, jumps_seen_ = 0;
  /// Last, so that the threads end before the data set does.
  detail::Workers workers_;
};

template <class D>
DataLoader(D&&, const DataLoaderOptions& = {}) -> DataLoader<D>;

}  // namespace data
}  // namespace weft
