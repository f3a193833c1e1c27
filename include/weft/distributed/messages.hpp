#pragma once

#include <cstddef>
#include <cstring>
#include <string>

#include "weft/distributed/group.hpp"

// What ranks tell each other apart from a model's tensors.
namespace weft::detail {

/// Integers on the host.
class Numbers {
 public:
  explicit Numbers(Index count) : tensor(allocate_zeros(DType::i64, {count}, LayoutKind::contiguous)) {}
  i64& operator[](Index k) const { return static_cast<i64*>(tensor.data())[k]; }

  AnyTensor tensor;
};

inline std::string broadcast_text(const dist::Group& group, std::string text, int root) {
  const Numbers length(1);
  length[0] = static_cast<i64>(text.size());
  group.broadcast(length.tensor, root);
  if (length[0] == 0) return {};
  text.resize(static_cast<std::size_t>(length[0]));
  const AnyTensor bytes(allocate(DType::u8, {length[0]}, LayoutKind::contiguous));
  std::memcpy(bytes.data(), text.data(), text.size());
  group.broadcast(bytes, root);
  std::memcpy(text.data(), bytes.data(), text.size());
  return text;
}

}  // namespace weft::detail
