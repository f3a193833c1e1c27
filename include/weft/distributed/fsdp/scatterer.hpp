#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/sharding.hpp"

namespace weft::detail::fsdp {

/// Takes the whole gradients of one backward pass, and gives each parameter its shard of their mean over the ranks.
/// Units go in an order that all ranks share, each as soon as it is complete, and one at a time.
template <class List = std::vector<Index>>
class Scatterer {
 public:
  /// The last unit of `order` goes first.
  Scatterer(const Shards& shards, List order)
      : shards_(shards),
        sharding_(*shards.sharding),
        order_(std::move(order)),
        left_(order_.size()),
        awaited_(sharding_.units.size()),
        gradients_(sharding_.members.size()) {}

  /// The pass will bring one more term for this member.
  void expect(Index member) { ++awaited_[sharding_.members[member].unit]; }

  void add(Index member, const AnyTensor& term, const GradientOps& ops) {
    if (AnyTensor& total = gradients_[member]; total.defined()) {
      ops.accumulate(total, term, is_exclusive(body(total)));
    } else {
      total = term;
    }
    --awaited_[sharding_.members[member].unit];
    while (left_ != 0 && awaited_[order_[left_ - 1]] <= 0) send(order_[--left_]);
  }

  void finish() {
    while (left_ != 0) send(order_[--left_]);
    // A backward inside this one brings terms that nobody expected.
    for (Index k = 0; k < gradients_.size(); ++k) {
      if (gradients_[k].defined()) send(sharding_.members[k].unit);
    }
    receive();
  }

 private:
  /// What is sent to each rank is a row: its shard of each trained member, and then a flag for each that was used.
  struct Flight {
    List members;
    Index flags = 0;
    bool all_used = true;
    Ref<Body> row;
    dist::Work work;
  };

  void send(Index index) {
    receive();
    const Unit& unit = sharding_.units[index];
    Flight flight;
    std::string label = unit.name;
    for (Index k = unit.first; k < unit.end; ++k) {
      if (shards_.parameter(k).requires_grad) {
        flight.members.push_back(k);
        flight.flags += sharding_.members[k].chunk;
      } else {
        label += concat({", frozen ", sharding_.members[k].name});
        gradients_[k] = {};
      }
    }
    if (flight.members.empty()) return;
    const Body& shard = shards_[unit.first];
    const DType dtype = sharding_.options.reduce_in_float ? shard.dtype : sharding_.narrowed(shard.dtype);
    const Index ranks = sharding_.group.size(), width = flight.flags + std::ssize(flight.members);
    const AnyTensor rows(allocate_zeros(dtype, {ranks, width}, LayoutKind::contiguous, sharding_.device_for(shard)));
    Index offset = 0, flag = flight.flags;
    for (const Index k : flight.members) {
      if (const AnyTensor gradient = std::exchange(gradients_[k], {}); gradient.defined()) {
        deal(body(rows), offset, sharding_.members[k].chunk, *in_rows(body(gradient)));
        visit_floating(dtype, [&]<class T>(T) {
          const T one(1);
          fill_elements(*columns(body(rows), flag, 1, ranks), &one);
        });
      } else {
        flight.all_used = false;
      }
      offset += sharding_.members[k].chunk;
      ++flag;
    }
    flight.row = allocate(dtype, {width}, LayoutKind::contiguous, rows.device());
    flight.work = sharding_.group.labelled(label).reduce_scatter_async(AnyTensor(flight.row), rows, dist::Reduce::avg);
    flight_ = std::move(flight);
  }

  /// Lays `whole` in `chunk` columns of `rows`.
  void deal(const Body& rows, Index offset, Index chunk, const Body& whole) const {
    if (chunk == 0) return;
    const Index full = whole.shape.numel() / chunk, rest = whole.shape.numel() % chunk;
    sharding_.carry(*columns(rows, offset, chunk, full), *window(whole, 0, {full, chunk}));
    if (rest == 0) return;
    sharding_.carry(*window(rows, full * rows.shape[1] + offset, {rest}), *window(whole, full * chunk, {rest}));
  }

  void receive() {
    if (!flight_.row) return;
    const Flight flight = std::exchange(flight_, {});
    flight.work.wait();
    Index offset = 0, flag = flight.flags;
    for (const Index k : flight.members) {
      // Reading a flag would wait for a GPU.
      if (flight.all_used || is_set(*window(*flight.row, flag, {1})))
        deliver(k, *window(*flight.row, offset, shards_[k].shape));
      offset += sharding_.members[k].chunk;
      ++flag;
    }
  }

  static bool is_set(Body& flag) {
    const Ref<Body> value = rows_on_host(flag);
    return !same_bits(*value, *allocate_zeros(flag.dtype, flag.shape, LayoutKind::contiguous));
  }

  void deliver(Index member, const Body& mean) const {
    const Body& parameter = shards_.parameter(member);
    AnyTensor gradient(map_inner(*parameter.wrapped, [&](const InnerTensor& shard) {
      Ref<Body> own = allocate_like(*shard.body, device_of(*shard.body));
      sharding_.carry(*own, mean);
      return own;
    }));
    Leaf& leaf = *leaf_of(parameter);
    run_hooks(leaf, leaf.outputs[0], gradient);
    leaf.accumulate(std::move(gradient));
  }

  const Shards& shards_;
  const Sharding& sharding_;
  List order_;
  /// How many of `order_` have yet to go.
  std::size_t left_;
  Array<Index> awaited_;
  Array<AnyTensor> gradients_;
  Flight flight_;
};

}  // namespace weft::detail::fsdp
