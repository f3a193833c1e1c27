#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/core/checks.hpp"
#include "weft/core/generator.hpp"
#include "weft/nn/state_reader.hpp"
#include "weft/ops/operands.hpp"

namespace weft::detail {

/// Which samples make up batch 0, 1, 2... through all epochs. It follows from the seed, so a position is one number.
class BatchOrder {
 public:
  template <class Options>
  BatchOrder(std::string_view op, Index samples, const Options& options)
      : op_(op),
        samples_(samples),
        batch_size_(check_at_least(op, "batch_size", options.batch_size, 1)),
        shuffle_(options.shuffle),
        drop_last_(options.drop_last),
        seed_(options.seed) {
    if (samples < 0) fail(op, {"the data set has size ", samples, ", expected 0 or more."});
  }

  /// Batches in an epoch.
  Index batches() const { return samples_ / batch_size_ + (!drop_last_ && samples_ % batch_size_ != 0 ? 1 : 0); }

  void check_has_batches() const {
    if (batches() == 0) {
      fail(op_, {"the data set has ", samples_, " samples, expected at least ", drop_last_ ? batch_size_ : 1, "."});
    }
  }

  [[gnu::noinline]] Array<Index> samples_of(Index position) {
    check_has_batches();
    const Index first = position % batches() * batch_size_;
    if (shuffle_ && shuffled_epoch_ != position / batches()) shuffle_for(position / batches());
    Array<Index> picks(smaller(batch_size_, samples_ - first));
    for (Index k = 0; k < picks.size(); ++k) picks[k] = shuffle_ ? permutation_[first + k] : first + k;
    return picks;
  }

  /// A stream of random numbers for the making of one batch, whichever thread does that.
  Generator generator_of(Index position) const {
    return Generator(branch_seed(Generator(seed_, std::uint64_t{1} << 62), static_cast<std::uint64_t>(position)));
  }

  template <class Dict>
  Dict state_at(Index position) const {
    Dict state;
    state.emplace("loader.version", scalar_tensor<i64>(version));
    state.emplace("position", scalar_tensor<i64>(position));
    state.emplace("seed", scalar_tensor<i64>(static_cast<i64>(seed_)));
    each_setting([&](const char* name, i64 value) { state.emplace(name, scalar_tensor<i64>(value)); });
    return state;
  }

  /// Takes the stored seed, and returns the stored position.
  template <class Dict>
  Index restore(const Dict& state) {
    StateReader<Dict> reader(state, "loader", version);
    const Index position = reader.count("position");
    const auto seed = static_cast<std::uint64_t>(reader.template number<i64>("seed"));
    each_setting([&](const char* name, i64 value) {
      if (const i64 stored = reader.count(name); stored != value) {
        fail(reader.op, {"'", name, "' is ", stored, " in the stored loader, expected ", value, " as in this one."});
      }
    });
    reader.finish();
    seed_ = seed;
    shuffled_epoch_ = -1;
    return position;
  }

 private:
  static constexpr i64 version = 1;

  /// What a stored position is meaningless without.
  void each_setting(FunctionRef<void(const char*, i64)> f) const {
    f("samples", samples_);
    f("batch_size", batch_size_);
    f("shuffle", shuffle_ ? 1 : 0);
    f("drop_last", drop_last_ ? 1 : 0);
  }

  // Fisher-Yates. Stored positions depend on these very numbers, so they must never change.
  void shuffle_for(Index epoch) {
    if (permutation_.size() != samples_) permutation_ = Array<Index>(samples_);
    // The top half of the stream, which a Generator with the same seed never reaches.
    const std::uint64_t start =
        (std::uint64_t{1} << 63) + static_cast<std::uint64_t>(epoch) * static_cast<std::uint64_t>(samples_);
    for (Index k = 0; k < samples_; ++k) {
      const auto block = philox(seed_, start + static_cast<std::uint64_t>(k));
      const auto other = static_cast<Index>((block.word[0] << 32 | block.word[1]) % static_cast<std::uint64_t>(k + 1));
      permutation_[k] = permutation_[other];
      permutation_[other] = k;
    }
    shuffled_epoch_ = epoch;
  }

  std::string_view op_;
  Index samples_, batch_size_;
  bool shuffle_, drop_last_;
  std::uint64_t seed_;
  Array<Index> permutation_;
  Index shuffled_epoch_ = -1;
};

/// What all loaders have in common.
template <class Dict = StateDict>
class LoaderPosition {
 public:
  /// Batches in an epoch.
  Index size() const { return order_.batches(); }
  /// How many batches have been given, over all epochs.
  Index position() const { return position_; }

  /// Makes batch number `position` the next.
  void seek(Index position) {
    if (position < 0 || position > Index{1} << 62) fail("seek", {"'position' is ", position, ", expected 0 to 2^62."});
    position_ = position;
    ++jumps_;
  }

  /// The position, the seed, and how the batches are cut.
  Dict state_dict() const { return order_.state_at<Dict>(position_); }
  /// Takes the stored position and seed. It throws, and changes nothing, if the batches were cut differently.
  void load_state_dict(const Dict& state) { seek(order_.restore(state)); }

 protected:
  template <class Options>
  LoaderPosition(std::string_view op, Index samples, const Options& options) : order_(op, samples, options) {}

  BatchOrder order_;
  Index position_ = 0;
  /// Counts the calls of seek, which make batches that were fetched ahead stale.
  Index jumps_ = 0;
};

struct EpochEnd {};

/// Steps through what is left of a loader's epoch. The loader's position is always past the batch in hand, so a
/// checkpoint made inside the loop resumes with the next one.
template <class Loader>
class EpochIterator {
 public:
  explicit EpochIterator(Loader& loader)
      : loader_(&loader), left_(loader.size() == 0 ? 0 : loader.size() - loader.position() % loader.size()) {
    if (left_ > 0) batch_.emplace(loader_->next());
  }

  typename Loader::Batch& operator*() { return *batch_; }
  EpochIterator& operator++() {
    if (--left_ > 0) batch_.emplace(loader_->next());
    return *this;
  }
  bool operator==(EpochEnd /*end*/) const { return left_ == 0; }

 private:
  Loader* loader_;
  Index left_;
  std::optional<typename Loader::Batch> batch_;
};

}  // namespace weft::detail
