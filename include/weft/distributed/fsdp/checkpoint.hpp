#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/state.hpp"
#include "weft/distributed/messages.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/state_reader.hpp"
#include "weft/ops/operands.hpp"

// A sharded checkpoint is a folder with a file from each rank, and an index. Each save is a new generation of files,
// and the index, which is replaced last, says which generation counts. docs/fsdp.md has the format.
namespace weft {
namespace detail::fsdp {

inline constexpr i64 checkpoint_version = 1;

inline std::string index_file(std::string_view folder) { return concat({folder, "/index.safetensors"}); }
inline std::string shard_file(std::string_view folder, i64 generation, i64 rank) {
  return concat({folder, "/shard-", generation, "-", rank, ".safetensors"});
}

/// Runs `action`, which is no collective, and throws on every rank if it threw on any.
inline void all_or_none(const dist::Group& ranks, std::string_view op, FunctionRef<void()> action) {
  const dist::Group group = ranks.labelled(std::string(op));
  const Numbers failed(1);
  std::string message;
  try {
    action();
  } catch (const std::exception& error) {
    failed[0] = group.rank() + 1;
    message = error.what();
  }
  group.all_reduce(failed.tensor, dist::Reduce::max);
  if (failed[0] == 0) return;
  fail(op, {"rank ", failed[0] - 1, " failed: ", broadcast_text(group, message, static_cast<int>(failed[0] - 1))});
}

template <class Dict = StateDict>
class CheckpointReader {
 public:
  static constexpr std::string_view op = "load_sharded";

  explicit CheckpointReader(std::string folder) : folder_(std::move(folder)) {
    const Dict index = SafetensorsReader<>(op, index_file(folder_)).template tensors<Dict>();
    StateReader<Dict> reader(index, "fsdp", checkpoint_version);
    generation = reader.count("generation");
    ranks = check_at_least(op, "ranks", reader.count("ranks"), 1);
    whole = sub_dict(index, "whole");
    cut = sub_dict(index, "cut");
    for (const auto& [name, form] : cut) {
      if (form.rank() == 0 || form.size(0) != 0 || !is_floating(form.dtype()))
        fail(op, {"the index has a damaged entry for '", name, "', expected an empty floating tensor."});
    }
  }

  /// A tensor that read() fills with this rank's range of `name`, or with all of it if there is no `place`.
  AnyTensor want(const std::string& name, const Place& place) {
    const AnyTensor& form = cut.at(name);
    const Shape shape = form.shape().erased(0);
    if (place) check_shape(op, name, shape, place.member().shape);
    const ShardRange range = place ? place.member().range : ShardRange{0, shape.numel()};
    const Ref<Body> result = allocate(form.dtype(), place ? Shape{range.length} : shape, LayoutKind::contiguous);
    for (Index at = range.start, end = at + range.length; at < end;) {
      const Index rank = at / ceil_div(shape.numel(), ranks);
      const ShardRange stored = shard_range(shape.numel(), ranks, rank);
      const Index count = smaller(end, stored.start + stored.length) - at;
      wanted_[rank].push_back({name, stored.length, at - stored.start, window(*result, at - range.start, {count})});
      at += count;
    }
    return AnyTensor(result);
  }

  /// Opens only the files that hold what is wanted, and reads only that.
  void read() const {
    for (const auto& [rank, parts] : wanted_) {
      const SafetensorsReader<> file(op, shard_file(folder_, generation, rank));
      for (const Part& part : parts) file.read_part(part.name, part.size, part.first, *part.to);
    }
  }

  i64 generation = 0, ranks = 0;
  /// A tensor that is cut is listed as an empty one, whose other axes are its shape.
  Dict whole, cut;

 private:
  struct Part {
    std::string name;
    Index size, first;
    Ref<Body> to;
  };

  std::string folder_;
  std::map<Index, std::vector<Part>> wanted_;
};

template <class Dict = StateDict>
class CheckpointWriter {
 public:
  static constexpr std::string_view op = "save_sharded";

  /// A tied tensor is stored under one of its names.
  void add(std::string_view part, const Holdings<Dict>& holdings) {
    std::map<const Body*, typename Dict::key_type> seen;
    for (const auto& [name, item] : holdings.items) {
      if (!item.place) {
        index_.emplace(concat({"whole.", part, ".", name}), item.local);
      } else if (seen.emplace(&body(item.local), name).second) {
        const Shape form = item.place.member().shape.inserted(0, 0);
        index_.emplace(concat({"cut.", part, ".", name}), allocate(item.local.dtype(), form, LayoutKind::contiguous));
        shards_.emplace(concat({part, ".", name}), item.local);
      }
    }
  }

  void write(const dist::Group& group, const std::string& folder) {
    const bool is_first = group.rank() == 0;
    const Numbers old(2);
    all_or_none(group, op, [&] {
      if (folder.empty()) fail(op, {"'folder' is empty, expected a path."});
      if (!is_first || ::mkdir(folder.c_str(), 0777) == 0 || ::access(index_file(folder).c_str(), F_OK) != 0) return;
      const CheckpointReader<Dict> earlier(folder);
      old[0] = earlier.generation;
      old[1] = earlier.ranks;
    });
    group.labelled(std::string(op)).broadcast(old.tensor);
    const i64 generation = old[0] + 1;
    all_or_none(group, op, [&] { save_safetensors(shard_file(folder, generation, group.rank()), shards_); });
    all_or_none(group, op, [&] {
      if (!is_first) return;
      commit(folder, generation, group.size());
      for (i64 rank = 0; rank < old[1] && ::unlink(shard_file(folder, old[0], rank).c_str()) == 0;) ++rank;
    });
  }

 private:
  void commit(const std::string& folder, i64 generation, i64 ranks) {
    for (i64 rank = 0; rank < ranks; ++rank) {
      if (::access(shard_file(folder, generation, rank).c_str(), F_OK) == 0) continue;
      fail(op, {"'", folder, "' lacks the file of rank ", rank, ", expected a folder that all ranks share."});
    }
    index_.emplace("fsdp.version", scalar_tensor<i64>(checkpoint_version));
    index_.emplace("generation", scalar_tensor<i64>(generation));
    index_.emplace("ranks", scalar_tensor<i64>(ranks));
    save_safetensors(index_file(folder), index_);
  }

  Dict index_, shards_;
};

/// This rank's part of a checkpoint, under the names that a sharded module and its optimizer use.
template <class Dict>
std::pair<Dict, Dict> read_own_part(const std::string& folder, const Holdings<Dict>& model, bool with_optimizer) {
  CheckpointReader<Dict> reader(folder);
  Dict weights = sub_dict(reader.whole, "model"), learnt = sub_dict(reader.whole, "optimizer");
  if (with_optimizer && learnt.empty())
    fail(reader.op, {"'", folder, "' holds a model alone, expected an optimizer too."});
  for (const auto& entry : sub_dict(reader.cut, "model")) {
    const Place place = model.place_of(entry.first);
    weights.emplace(place ? model.shard_name(entry.first) : entry.first, reader.want("model." + entry.first, place));
  }
  for (const auto& entry : with_optimizer ? sub_dict(reader.cut, "optimizer") : Dict()) {
    const Place place = model.place_of_state(entry.first);
    learnt.emplace(place ? model.state_name(entry.first) : entry.first, reader.want("optimizer." + entry.first, place));
  }
  reader.read();
  return {std::move(weights), std::move(learnt)};
}

}  // namespace detail::fsdp

namespace dist {

/// Each rank writes its shards of `model`, and of its optimizer if one is given, to a folder that they share. Whatever
/// happens, the folder holds the old checkpoint or the new one. A collective.
template <class M, detail::fsdp::HasState... Optimizer>
requires(sizeof...(Optimizer) <= 1) void save_sharded(const detail::FileName& folder, const FSDP<M>& model,
                                                      const Optimizer&... optimizer) {
  using Holdings = detail::fsdp::HoldingsFor<M>;
  const Holdings holdings(model);
  detail::fsdp::CheckpointWriter<decltype(holdings.gathered(true))> writer;
  writer.add("model", holdings);
  (writer.add("optimizer", Holdings(holdings, optimizer.state_dict())), ...);
  writer.write(model.group(), folder.text);
}

/// Loads what save_sharded wrote, on any number of ranks and with any units. If it throws on one rank it does on all,
/// and nothing has changed. A collective.
template <class M, detail::fsdp::HasState... Optimizer>
requires(sizeof...(Optimizer) <= 1) void load_sharded(const detail::FileName& folder, const FSDP<M>& model,
                                                      Optimizer&... optimizer) {
  const detail::fsdp::HoldingsFor<M> holdings(model);
  decltype(detail::fsdp::read_own_part(folder.text, holdings, true)) own;
  detail::fsdp::all_or_none(model.group(), "load_sharded", [&] {
    own = detail::fsdp::read_own_part(folder.text, holdings, sizeof...(Optimizer) != 0);
  });
  // What is wrong from here on is in the index, so all ranks find it.
  [[maybe_unused]] const decltype(own.second) before{optimizer.state_dict()...};
  (optimizer.load_state_dict(own.second), ...);
  try {
    load_state_dict(model, own.first);
  } catch (...) {
    (optimizer.load_state_dict(before), ...);
    throw;
  }
}

/// All of it in one process, for a plain module and its optimizer: see `sub_dict(state, "model")` and "optimizer".
template <class Dict = StateDict>
Dict load_sharded(const detail::FileName& folder) {
  detail::fsdp::CheckpointReader<Dict> reader(folder.text);
  Dict state = reader.whole;
  for (const auto& entry : reader.cut) state.emplace(entry.first, reader.want(entry.first, {}));
  reader.read();
  return state;
}

}  // namespace dist
}  // namespace weft
