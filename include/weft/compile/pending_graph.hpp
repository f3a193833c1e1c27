#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "weft/compile/execute.hpp"
#include "weft/compile/plan_cache.hpp"
#include "weft/compile/simplify.hpp"

namespace weft::detail::graphs {

/// A graph that is being recorded, and the producer of its storages. Any thread that reads one of them runs it.
template <class Lazy>
class PendingGraph final : public Producer {
 public:
  /// `owner` runs the graph before it dies, and keeps `plans` and `known` alive.
  PendingGraph(Recorder& owner, PlanCache& plans, const KnownOps& known)
      : owner_(&owner), plans_(plans), known_(known) {}

  /// Guards everything here.
  std::recursive_mutex mutex;

  bool has_run() const { return started_; }
  int size() const { return graph_.size(); }
  /// Null unless it has run and had something to run.
  const Ref<Plan>& plan() const { return plan_; }

  bool touches(const Storage& storage) const { return places_.size() != 0 && places_[place_of(&storage)] != 0; }

  /// `storage` has its elements, or is to get them from this graph.
  int value_of(const Ref<Storage>& storage) {
    if (2 * static_cast<Index>(graph_.values.size()) >= places_.size()) grow_places();
    int& entry = places_[place_of(storage.get())];
    if (entry == 0) {
      graph_.values.push_back({.storage = storage, .bytes = storage->bytes(), .version = storage->version()});
      entry = static_cast<int>(graph_.values.size());
    }
    return entry - 1;
  }

  /// A pending storage, for the next instruction to fill.
  int promise(std::size_t bytes, Device device) {
    const int value = value_of(Ref(new Storage(bytes, device, Ref<Producer>::share(this))));
    graph_.values[value].producer = size();
    return value;
  }
  const Ref<Storage>& storage(int value) const { return graph_.values[value].storage; }

  void append(Instruction instruction) {
    graph_.instructions.push_back(std::move(instruction));
    if (const Instruction& added = graph_.instructions.back(); added.writes) {
      Value& target = graph_.values[added.outputs[0].value];
      target.written = true;
      target.storage->wait_for(Ref<Producer>::share(this));
    }
  }

  void tie_last_to(Node& node, bool may_be_replaced) {
    graph_.instructions.back().node = Ref<Node>::share(&node);
    graph_.instructions.back().may_be_replaced = may_be_replaced && node.name == graph_.instructions.back().name;
  }

  void produce(Storage& storage) override {
    if (modes.recorder != nullptr && modes.recorder == owner_) modes.recorder->interrupt({}, "a value was read");
    const std::lock_guard lock(mutex);
    run(false);
    if (storage.producer().get() != this) return;
    if (failure_) std::rethrow_exception(failure_);
    fail("compile", {"an op read a tensor that is no operand of it, and that the graph writes to."});
  }

  /// Patterns change the autograd graph, which only the thread that records it may do.
  [[gnu::noinline]] void run(bool with_patterns) {
    const std::lock_guard lock(mutex);
    if (std::exchange(started_, true)) return;
    owner_ = nullptr;
    const Ref<Producer> alive = Ref<Producer>::share(this);
    Graph graph = std::move(graph_);
    places_ = {};
    if (graph.size() == 0) return;
    try {
      if (with_patterns) known_.fuse_patterns(graph);
      graph.find_fates();
      const Simplifier simplified(graph);
      plan_ = plans_.plan_for(graph, known_);
      Execution<Lazy>(graph, *plan_, known_).run();
    } catch (...) {
      // What was not made throws this again if it is read. What was there before keeps the writes that were done.
      failure_ = std::current_exception();
      for (const Value& value : graph.values) {
        if (value.storage && value.written && value.producer < 0) value.storage->fill({});
      }
      throw;
    }
  }

 private:
  Index place_of(const Storage* storage) const {
    const Index mask = places_.size() - 1;
    auto place = static_cast<Index>(reinterpret_cast<std::uintptr_t>(storage) * 0x9E3779B97F4A7C15U >> 40) & mask;
    while (places_[place] != 0 && graph_.values[places_[place] - 1].storage.get() != storage)
      place = (place + 1) & mask;
    return place;
  }

  void grow_places() {
    places_ = Array<int>(larger(4 * places_.size(), 32));
    for (std::size_t k = 0; k < graph_.values.size(); ++k)
      places_[place_of(graph_.values[k].storage.get())] = static_cast<int>(k) + 1;
  }

  std::atomic<Recorder*> owner_;
  PlanCache& plans_;
  const KnownOps& known_;
  Graph graph_;
  /// A hash table of storages. Each entry is 0, or the number of a value plus 1.
  Array<int> places_;
  bool started_ = false;
  Ref<Plan> plan_;
  std::exception_ptr failure_;
};

}  // namespace weft::detail::graphs
