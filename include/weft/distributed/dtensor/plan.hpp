#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/distributed/dtensor/placement.hpp"

// Which parameters distribute_module cuts. Names are dotted, as in a state dict, and * stands for any one part.
namespace weft {
namespace detail {

/// "layers.*.linear1" matches "layers.3.linear1".
[[gnu::noinline]] inline bool matches_pattern(std::string_view pattern, std::string_view name) {
  const auto pattern_end = pattern.find('.'), name_end = name.find('.');
  const std::string_view part = pattern.substr(0, pattern_end);
  if (part != "*" && part != name.substr(0, name_end)) return false;
  if (pattern_end == std::string_view::npos || name_end == std::string_view::npos) return pattern_end == name_end;
  return matches_pattern(pattern.substr(pattern_end + 1), name.substr(name_end + 1));
}

enum class ShardingStyle : std::uint8_t { tensor, columns, rows, heads };

}  // namespace detail

namespace dist {

/// One item of a plan, made by the functions below.
class Sharding {
 public:
  Sharding(detail::ShardingStyle style, std::string name, Shard shard, Index mesh_dim)
      : style_(style), name_(std::move(name)), shard_(shard), mesh_dim_(mesh_dim) {}

  const std::string& name() const { return name_; }
  Index mesh_dim() const { return mesh_dim_; }

  /// Replicate, if the item says nothing of the tensor named `target`.
  [[gnu::noinline]] Placement placement_of(std::string_view target) const {
    using enum detail::ShardingStyle;
    const auto is = [&](std::string_view member) {
      return detail::matches_pattern(detail::concat({name_, name_.empty() ? "" : ".", member}), target);
    };
    if (style_ == heads) {
      if (is("in_proj_weight") || is("in_proj_bias")) return Shard{0, 3};
      if (is("q_proj_weight") || is("k_proj_weight") || is("v_proj_weight")) return Shard{0};
      return is("out_proj.weight") ? Placement(Shard{1}) : Placement();
    }
    const bool named = style_ == columns ? is("weight") || is("bias")
                       : style_ == rows  ? is("weight")
                                         : detail::matches_pattern(name_, target);
    return named ? Placement(shard_) : Placement();
  }

 private:
  detail::ShardingStyle style_;
  std::string name_;
  Shard shard_;
  Index mesh_dim_;
};

/// What distribute_module cuts: `{column_parallel("up"), row_parallel("down")}`.
using Plan = std::vector<Sharding>;

struct ParallelOptions {
  /// The dimension of the mesh whose ranks share the work.
  Index mesh_dim = -1;
};

struct ColumnParallelOptions {
  Index mesh_dim = -1;
  /// How many equal outputs the layer holds side by side. `chunk` takes them apart without communication.
  Index blocks = 1;
};

/// Each rank has some of the outputs of a Linear or a convolution, so the result is cut along them.
inline Sharding column_parallel(std::string module, const ColumnParallelOptions& options = {}) {
  return {detail::ShardingStyle::columns, std::move(module), {0, options.blocks}, options.mesh_dim};
}

/// Each rank has some of the inputs of a Linear or a convolution, so the result is Partial.
inline Sharding row_parallel(std::string module, const ParallelOptions& options = {}) {
  return {detail::ShardingStyle::rows, std::move(module), {1}, options.mesh_dim};
}

/// Each rank has some of the heads of a MultiheadAttention, so the result is Partial.
inline Sharding head_parallel(std::string module, const ParallelOptions& options = {}) {
  return {detail::ShardingStyle::heads, std::move(module), {}, options.mesh_dim};
}

/// Any one parameter or buffer.
inline Sharding shard_tensor(std::string name, Shard shard, const ParallelOptions& options = {}) {
  return {detail::ShardingStyle::tensor, std::move(name), shard, options.mesh_dim};
}

}  // namespace dist
}  // namespace weft
