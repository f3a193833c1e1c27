#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "weft/distributed/ddp/flat.hpp"
#include "weft/distributed/messages.hpp"
#include "weft/nn/state_dict.hpp"

// Giving every rank what one rank has.
namespace weft::detail::ddp {

/// Throws on every rank, naming the first line that differs, unless all have the same `lines`.
inline void check_same_lines(const dist::Group& group, const std::string& lines) {
  const std::string expected = broadcast_text(group, lines, 0);
  const Numbers dissenter(1);
  dissenter[0] = lines == expected ? 0 : group.rank();
  group.all_reduce(dissenter.tensor, dist::Reduce::max);
  if (dissenter[0] == 0) return;
  const std::string got = broadcast_text(group, lines, static_cast<int>(dissenter[0]));
  std::size_t start = 0;
  for (std::size_t k = 0; k < got.size() && k < expected.size() && got[k] == expected[k]; ++k) {
    if (got[k] == '\n') start = k + 1;
  }
  const auto line_of = [&](const std::string& text) {
    return start < text.size() ? text.substr(start, text.find('\n', start) - start) : "nothing more";
  };
  fail("DDP", {"rank ", dissenter[0], " has ", line_of(got), ", expected ", line_of(expected), " as on rank 0."});
}

/// Plain tensors that travel together. A wrapper counts as its inner tensors.
template <class Item = Ref<Body>>
class Shipment {
 public:
  void add(const Item& tensor) {
    tensor->storage->check_writable();
    if (!tensor->wrapped) return items_.push_back(tensor);
    for (const InnerTensor& inner : tensor->wrapped->inner) {
      if (inner.body) add(inner.body);
    }
  }

  bool empty() const { return items_.empty(); }

  /// Overwrites them with those of `root`, in few messages. Versions stay, so graphs that saved one can still run.
  void broadcast(const dist::Group& group, int root) const {
    constexpr Index message_bytes = Index{32} << 20;
    for (std::vector<Item> left = items_; !left.empty();) {
      const DType dtype = left[0]->dtype;
      const Device device = device_of(*left[0]);
      std::vector<Item> message, later;
      Index size = 0;
      for (const Item& item : left) {
        const bool fits = item->dtype == dtype && device_of(*item) == device && size * size_of(dtype) < message_bytes;
        (fits ? message : later).push_back(item);
        if (fits) size += item->shape.numel();
      }
      broadcast_as_one(group, root, message, allocate(dtype, {size}, LayoutKind::contiguous, device));
      left = std::move(later);
    }
  }

 private:
  static void broadcast_as_one(const dist::Group& group, int root, const std::vector<Item>& items, const Item& flat) {
    const bool sending = group.rank() == root;
    if (!sending) group.broadcast(AnyTensor(flat), root);
    Index offset = 0;
    for (const Item& item : items) {
      const Item piece = window(*flat, offset, item->shape);
      offset += item->shape.numel();
      copy_elements(sending ? *piece : *item, sending ? *item : *piece);
    }
    if (sending) group.broadcast(AnyTensor(flat), root);
  }

  std::vector<Item> items_;
};

/// The `state` of rank `root`, whatever entries the other ranks have. Its tensors are plain, and arrive on the host.
template <class Dict>
Dict broadcast_state(const dist::Group& group, const Dict& state, int root) {
  const bool sending = group.rank() == root;
  const Numbers count(1);
  count[0] = static_cast<i64>(state.size());
  group.broadcast(count.tensor, root);
  Dict result;
  auto next = state.begin();
  for (Index entry = 0; entry < count[0]; ++entry) {
    const std::string name = broadcast_text(group, sending ? next->first : "", root);
    AnyTensor value = sending ? next++->second : AnyTensor();
    const Numbers form(3);
    if (sending) {
      form[0] = static_cast<i64>(value.dtype());
      form[1] = static_cast<i64>(dense_kind(value.layout()));
      form[2] = value.rank();
    }
    group.broadcast(form.tensor, root);
    Shape shape = sending ? value.shape() : Shape::filled(static_cast<int>(form[2]), 0);
    const Numbers sizes(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) sizes[axis] = shape[axis];
    group.broadcast(sizes.tensor, root);
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = sizes[axis];
    const AnyTensor copy(allocate(static_cast<DType>(form[0]), shape, static_cast<LayoutKind>(form[1])));
    if (sending) copy_elements(body(copy), body(value));
    group.broadcast(copy, root);
    result.emplace(name, copy);
  }
  return result;
}

}  // namespace weft::detail::ddp
