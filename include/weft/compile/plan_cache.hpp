#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <mutex>

#include "weft/compile/planner.hpp"

namespace weft::detail::graphs {

/// All that a plan depends on: the ops, how they are wired, the shapes and the fates. Scalars are not part of it.
[[gnu::noinline]] inline List<Index> structure_of(const Graph& graph) {
  List<Index> words;
  const auto add = [&](std::initializer_list<Index> more) {
    for (const Index word : more) words.push_back(word);
  };
  const auto address = [](const void* pointer) {
    return static_cast<Index>(reinterpret_cast<std::uintptr_t>(pointer));
  };
  for (const Value& value : graph.values) {
    words.push_back(static_cast<Index>(value.bytes));
    words.push_back(static_cast<Index>(value.fate) * 2 + Index{value.written});
  }
  for (const Instruction& next : graph.instructions) {
    add({address(next.op), address(next.formula), address(next.name.data()), address(next.note.data()),
         Index{next.device.is_cpu()} * 2 + Index{next.writes}});
    for (const List<Use>* uses : {&next.inputs, &next.outputs}) {
      words.push_back(static_cast<Index>(uses->size()));
      for (const Use& use : *uses) {
        add({use.value, graph.maker_of(use), static_cast<Index>(use.dtype), use.shape.rank()});
        for (const Index size : use.shape) words.push_back(size);
      }
    }
  }
  return words;
}

/// The plans of one compiled function. When it is full, the one that was used longest ago makes room.
class PlanCache {
 public:
  static constexpr std::size_t most_plans = 256, most_words = std::size_t{1} << 21;

  [[gnu::noinline]] Ref<Plan> plan_for(const Graph& graph, const KnownOps& known) {
    List<Index> structure = structure_of(graph);
    std::uint64_t hash = 0;
    for (const Index word : structure) hash = (hash ^ static_cast<std::uint64_t>(word)) * 0x100000001B3U;

    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      if (entry.hash != hash || entry.structure.size() != structure.size()) continue;
      if (std::memcmp(entry.structure.begin(), structure.begin(), structure.size() * sizeof(Index)) != 0) continue;
      entry.last_used = ++clock_;
      return entry.plan;
    }
    Ref<Plan> plan = Planner(graph, known).plan();
    while (!entries_.empty() && (entries_.size() == most_plans || words_ + structure.size() > most_words)) evict();
    entries_.push_back({hash, ++clock_, std::move(structure), plan});
    words_ += entries_.back().structure.size();
    ++built_;
    return plan;
  }

  Index built() const {
    const std::lock_guard lock(mutex_);
    return built_;
  }
  Index size() const {
    const std::lock_guard lock(mutex_);
    return static_cast<Index>(entries_.size());
  }

 private:
  struct Entry {
    std::uint64_t hash, last_used;
    List<Index> structure;
    Ref<Plan> plan;
  };

  void evict() {
    Entry* oldest = entries_.begin();
    for (Entry& entry : entries_) {
      if (entry.last_used < oldest->last_used) oldest = &entry;
    }
    words_ -= oldest->structure.size();
    if (oldest != &entries_.back()) *oldest = std::move(entries_.back());
    entries_.pop_back();
  }

  mutable std::mutex mutex_;
  List<Entry> entries_;
  std::size_t words_ = 0;
  std::uint64_t clock_ = 0;
  Index built_ = 0;
};

}  // namespace weft::detail::graphs
