#pragma once

#include <mutex>
#include <string>

#include "weft/compile/plan_cache.hpp"
#include "weft/core/call_stack.hpp"

namespace weft {

struct CompileOptions {
  /// Makes a graph break an error. A cut at a DDP bucket is none.
  bool fullgraph = false;
  /// Under DDP, ends a graph wherever a bucket does, so that one bucket travels while the next is computed.
  bool cut_at_buckets = true;
};

namespace detail::graphs {

/// What the calls of one compiled function share.
struct Function : Counted {
  Function(const CompileOptions& given, const KnownOps& known_ops) : options(given), known(known_ops) {}

  CompileOptions options;
  const KnownOps& known;
  PlanCache plans;
};

/// What happened in one call, and in its backward.
struct History : Counted {
  /// The most graphs and breaks that are listed. All are counted.
  static constexpr std::size_t most_listed = 1024;

  struct Break {
    std::string reason;
    Ref<CallStack> stack;
    /// How many graphs ran before it.
    Index graphs;
  };

  explicit History(Ref<Function> called) : function(std::move(called)) {}

  Ref<Function> function;
  mutable std::mutex mutex;
  Index graphs = 0;
  List<Ref<Plan>> forward, backward;
  List<Break> breaks;
  /// The names given to allow_in_graph.
  List<std::string> inlined;
};

}  // namespace detail::graphs
}  // namespace weft
