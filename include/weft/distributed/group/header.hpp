#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/core/collective.hpp"
#include "weft/core/device.hpp"
#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// What the ranks compare before any element moves. It travels as bytes.
struct Header {
  /// Counts the calls that were refused too, so that the next is not paired with the others' last.
  Index sequence = 0;
  Collective kind = Collective::barrier;
  DType dtype = DType::u8;
  bool on_gpu = false;
  dist::Reduce op = dist::Reduce::sum;
  int root = 0;
  /// Of the tensor that a rank puts in.
  Shape shape;
  std::uint64_t label_hash = 0;
  /// The label's start, for messages.
  char label[96] = {};

  void set_label(std::string_view text) {
    for (const char letter : text) label_hash = (label_hash + 1) * 0x100000001B3U ^ static_cast<unsigned char>(letter);
    text.copy(label, sizeof label - 1);
  }

  bool matches(const Header& other) const {
    return sequence == other.sequence && (kind == other.kind || is_pairwise(kind)) && dtype == other.dtype &&
           on_gpu == other.on_gpu && op == other.op && root == other.root && shape == other.shape &&
           label_hash == other.label_hash;
  }
};

/// "all_reduce(float [2, 3], sum) for 'FSDP unit blocks.3'".
[[gnu::cold]] inline std::string to_string(const Header& header) {
  std::string text(to_string(header.kind));
  if (header.kind < Collective::barrier) {
    text += concat({"(", header.dtype, " ", header.shape, header.on_gpu ? " on a GPU" : ""});
    if (reduces(header.kind)) text += concat({", ", header.op});
    if (header.kind == Collective::broadcast) text += concat({", root ", header.root});
    text += ')';
  }
  if (header.label[0] != '\0') text += concat({" for '", header.label, "'"});
  return text;
}

}  // namespace weft::detail
