#pragma once

#include <string_view>

#include "weft/compile/graph.hpp"

namespace weft::detail::graphs {

/// Instructions that run as one.
struct Step {
  /// One instruction, or a chain of pointwise ones and sums of their results. None if there is only a `product`.
  List<int> members;
  /// An op that runs the chain on each block of its result, while that is in cache. -1 for none.
  int product = -1;
  /// The values that no later step reads.
  List<int> last_reads;
};

/// What becomes of a value that the graph makes.
struct Placement {
  /// Whether its storage gets elements, for use after the graph.
  bool kept = false;
  /// Whether its storage gets a recipe instead, from which backward makes it again.
  bool recomputed = false;
  /// Whether anything but the chain that makes it needs it in memory.
  bool stored = false;
};

/// An instruction as the report shows it.
struct Listed {
  std::string_view name, note;
  List<int> inputs, outputs;
  DType dtype;
  Shape shape;
  /// -1 if it was dropped.
  int step = -1;
};

/// How to run any graph of one structure. It holds no tensors and no scalars.
struct Plan : Counted {
  List<Step> steps;
  List<Placement> values;
  List<Listed> listing;
};

}  // namespace weft::detail::graphs
