#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "weft/tensor/record.hpp"

namespace weft::detail {

/// Which nodes a backward pass has to run, and in what order.
class BackwardPlan {
 public:
  /// With no `targets`, gradients add up in the leaves. Otherwise only what leads to a target is run.
  BackwardPlan(const Array<Edge>& roots, const Array<Edge>& targets) : roots_(roots), targets_(targets) {
    discover();
    mark_needed();
  }

  /// A target that no root leads to, or -1.
  Index unreached_target() const {
    for (Index task = 0; task < task_count_; ++task) {
      if (tasks_[task].pending == 0) return tasks_[task].target;
    }
    return -1;
  }

  /// Whether gradients add up in the leaves: true for backward(), and false for grad().
  bool accumulates() const { return targets_.size() == 0; }

  /// Whether `node` is part of the graph that is being run.
  bool reaches(const Node& node) const {
    Index first = 0;
    for (Index last = task_count_; first < last;) {
      const Index middle = (first + last) / 2;
      const Node* const other = tasks_[middle].node;
      if (other->order != node.order ? other->order > node.order : other > &node) {
        first = middle + 1;
      } else {
        last = middle;
      }
    }
    return first < task_count_ && tasks_[first].node == &node;
  }

 protected:
  struct Task {
    Node* node = nullptr;
    /// Where the tasks that this node's edges lead to are listed in `links_`.
    Index first_link = 0;
    /// How many edges have yet to deliver.
    Index pending = 0;
    /// The first target among this node's outputs, if any. The others are chained through `next_target_`.
    Index target = -1;
    /// Whether its gradient is wanted, and whether its backward has to run.
    bool needed = false, runs = false;
    Array<AnyTensor> gradients;
    /// For a leaf whose gradient is pending.
    bool waits = false;
    Task* next_waiting = nullptr;
  };

  Task* needed_task(const Task& from, Index edge) const {
    const Index link = links_[from.first_link + edge];
    return link >= 0 && tasks_[link].needed ? &tasks_[link] : nullptr;
  }

  const Array<Edge>& roots_;
  const Array<Edge>& targets_;
  /// Newest first.
  Array<Task> tasks_;
  Array<Index> links_, next_target_;
  Index task_count_ = 0;

 private:
  struct Visit {
    std::uint64_t order;
    Node* node;
    /// The entry of `links_` that led here, or ~index for a target.
    Index link;

    bool operator<(const Visit& other) const { return order != other.order ? order < other.order : node < other.node; }
  };

  [[gnu::noinline]] void follow(const Edge& edge, Index link) {
    if (!edge.node || edge.node->order < oldest_) return;
    frontier_.push_back({edge.node->order, edge.node.get(), link});
    std::push_heap(frontier_.begin(), frontier_.end());
  }

  [[gnu::noinline]] void follow_all(const Array<Edge>& edges) {
    reserve(links_, link_count_ + edges.size());
    for (const Edge& edge : edges) {
      links_[link_count_] = -1;
      follow(edge, link_count_++);
    }
  }

  template <class T>
  static void reserve(Array<T>& items, Index size) {
    if (size <= items.size()) return;
    Array<T> grown(larger(2 * size, 8));
    for (Index k = 0; k < items.size(); ++k) grown[k] = std::move(items[k]);
    items = std::move(grown);
  }

  // Taking the newest node first lists the graph in the order in which it must run, and brings a node's visits
  // together.
  void discover() {
    for (Index k = 0; k < targets_.size(); ++k) {
      if (k == 0 || targets_[k].node->order < oldest_) oldest_ = targets_[k].node->order;
    }
    next_target_ = Array<Index>(targets_.size());
    for (Index k = 0; k < targets_.size(); ++k) follow(targets_[k], ~k);
    follow_all(roots_);
    while (!frontier_.empty()) {
      std::pop_heap(frontier_.begin(), frontier_.end());
      const Visit visit = frontier_.back();
      frontier_.pop_back();
      if (task_count_ == 0 || tasks_[task_count_ - 1].node != visit.node) {
        reserve(tasks_, ++task_count_);
        tasks_[task_count_ - 1].node = visit.node;
      }
      Task& task = tasks_[task_count_ - 1];
      if (visit.link < 0) {
        next_target_[~visit.link] = std::exchange(task.target, ~visit.link);
        continue;
      }
      links_[visit.link] = task_count_ - 1;
      if (task.pending++ > 0) continue;
      task.first_link = link_count_;
      follow_all(visit.node->edges);
    }
  }

  // A graph that cannot be run is refused here, before any gradient has changed.
  void mark_needed() {
    for (Index index = task_count_ - 1; index >= 0; --index) {
      Task& task = tasks_[index];
      if (task.pending == 0) continue;
      for (Index k = 0; k < task.node->edges.size(); ++k) task.runs |= needed_task(task, k) != nullptr;
      task.needed = task.runs || task.target >= 0 || accumulates();
      if (task.needed && task.node->successor) {
        fail("backward", {"the graph uses a parameter as it was before a conversion.\nRun the forward pass again, ",
                          "with the converted module."});
      }
      if (!task.runs) continue;
      const std::lock_guard lock(task.node->mutex);
      check_saved(*task.node);
    }
  }

  /// Nodes older than every target cannot lead to one.
  std::uint64_t oldest_ = 0;
  std::vector<Visit> frontier_;
  Index link_count_ = 0;
};

}  // namespace weft::detail
