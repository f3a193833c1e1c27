#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/state_dict.hpp"
#include "weft/ops/operands.hpp"
#include "weft/optim/blocks.hpp"

namespace weft::detail {

/// Whether `name` fits `pattern`, in which * stands for any text.
constexpr bool fits_pattern(std::string_view name, std::string_view pattern) {
  std::size_t at = 0, next = 0, after_star = 0, retry = 0;
  while (at < name.size()) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      retry = at;
    } else if (next < pattern.size() && pattern[next] == name[at]) {
      ++next;
      ++at;
    } else if (after_star != 0) {
      next = after_star;
      at = ++retry;
    } else {
      return false;
    }
  }
  while (next < pattern.size() && pattern[next] == '*') ++next;
  return next == pattern.size();
}

/// The element type of the state that belongs to a parameter.
constexpr DType state_dtype(DType parameter) { return parameter == DType::f64 ? DType::f64 : DType::f32; }

/// Uninitialised state that lies in memory as `parameter` does.
inline Ref<Body> allocate_state(const Body& parameter) {
  return allocate(state_dtype(parameter.dtype), parameter.shape, parameter.layout, parameter.strides);
}

[[noreturn]] inline void fail_without_parameters(std::string_view op) {
  fail(op, {"the module has no parameters, expected at least one.\nA plain Tensor is not trained: use a Parameter."});
}

/// An optimizer that updates each element on its own. A Rule gives its `name`, its `Options` and their `check`, the
/// `state_names` of its tensors and how many are in use, and the `Step` kernel with its `coefficients`.
template <class Rule>
class Optimizer {
 public:
  using Options = typename Rule::Options;

  /// Follows the parameters of `module`, which may be moved afterwards.
  template <class M>
  requires(!std::derived_from<M, Optimizer>) explicit Optimizer(const M& module, const Options& options = {}) {
    Rule::check(options);
    groups_.emplace(0, options);
    walk_parameters(module, [&](const Trail& trail, const auto& parameter) {
      visit_element_of(parameter, [&]<class T>(T) { kernels_[static_cast<int>(dtype_of<T>)] = Step::template run<T>; });
      follow(trail, identity_of(parameter));
    });
    if (slots_.empty()) fail_without_parameters(Rule::name);
  }
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  ~Optimizer() = default;

  /// Updates every parameter that has a gradient.
  [[gnu::noinline]] void step() {
    for (const auto& group : groups_) Rule::check(group.second);
    std::vector<Job> jobs;
    for (Slot& slot : slots_) {
      const AnyTensor gradient = gradient_or_undefined(AnyTensor(slot.identity->body));
      if (gradient.defined()) jobs.push_back(plan(slot, gradient));
    }
    const auto blocks = cut_into_blocks(jobs);
    for (const Job& job : jobs) commit(job);
    for_each_block(blocks.size(), [&](Index k) {
      const Job& job = jobs[blocks[k].item];
      job.kernel(job.step, job.operands, blocks[k].begin, blocks[k].end);
    });
  }

  void zero_grad() const {
    for (const Slot& slot : slots_) AnyTensor(slot.identity->body).zero_grad();
  }

  /// Gives options of their own to the parameters whose names fit a pattern, where * stands for any text:
  /// `optimizer.add_group({"*.bias", "norm.*"}).weight_decay = 0;`. They start as a copy of options(0).
  Options& add_group(std::initializer_list<std::string_view> patterns) {
    for (const std::string_view pattern : patterns) {
      bool used = false;
      for (const Slot& slot : slots_) used = used || fits_pattern(slot.name, pattern);
      if (!used) {
        fail(Rule::name, {"no parameter fits '", pattern, "', expected a name such as '", slots_[0].name, "'."});
      }
    }
    const auto group = static_cast<Index>(groups_.size());
    Options& added = groups_.emplace(group, options()).first->second;
    for (Slot& slot : slots_) {
      for (const std::string_view pattern : patterns) {
        if (fits_pattern(slot.name, pattern)) slot.group = group;
      }
    }
    return added;
  }
  Options& add_group(std::string_view pattern) { return add_group({pattern}); }

  /// The options of a group, which may be changed between steps. Group 0 has the parameters that no other has taken.
  Options& options(Index group = 0) {
    if (!groups_.contains(group)) fail(Rule::name, {"'group' is ", group, ", expected 0 to ", groups_.size() - 1, "."});
    return groups_.at(group);
  }

  /// Sets the learning rate of every group.
  void set_lr(double lr) {
    check_option(Rule::name, "lr", lr);
    for (auto& group : groups_) group.second.lr = lr;
  }

  /// From now on each group steps with its `lr` times `factor`, which is what a schedule gives.
  void set_lr_factor(double factor) {
    check_option(Rule::name, "factor", factor);
    lr_factor_ = factor;
  }

  /// What the optimizer has learnt, sharing its memory. Options are the program's, and not part of it.
  StateDict state_dict() const {
    StateDict state;
    state.emplace(concat({Rule::kind, ".version"}), scalar_tensor<i64>(version));
    for (const Slot& slot : slots_) {
      state.emplace(slot.name + ".step", scalar_tensor<i64>(slot.steps));
      for (int k = 0; k < state_count; ++k) {
        if (slot.state[k]) state.emplace(state_name(slot, k), AnyTensor(slot.state[k]));
      }
    }
    return state;
  }

  /// If it throws, nothing has changed.
  void load_state_dict(const StateDict& state) {
    StateReader<> reader(state, Rule::kind, version);
    std::vector<Slot> slots = slots_;
    for (Slot& slot : slots) {
      const Body& parameter = *slot.identity->body;
      slot.steps = reader.count(slot.name + ".step");
      for (int k = 0; k < state_count; ++k) {
        slot.state[k] = {};
        if (slot.steps == 0 || (k >= Rule::required_states && !reader.has(state_name(slot, k)))) continue;
        const AnyTensor stored = reader.tensor(state_name(slot, k), state_dtype(parameter.dtype), parameter.shape);
        slot.state[k] = allocate_state(parameter);
        copy_elements(*slot.state[k], body(stored));
      }
    }
    reader.finish();
    slots_ = std::move(slots);
  }

 private:
  using Step = typename Rule::Step;
  using Kernel = void (*)(const Step&, const kernels::StepOperands&, Index, Index);
  static constexpr int state_count = static_cast<int>(std::size(Rule::state_names));
  static constexpr i64 version = 1;

  struct Slot {
    std::string name;
    Ref<Identity> identity;
    Index group = 0;
    i64 steps = 0;
    Ref<Body> state[state_count] = {};
  };

  /// One parameter's part of a step. All that can fail is done while these are made.
  struct Job {
    Slot* slot;
    AnyTensor gradient;
    Index size;
    Kernel kernel;
    Step step = {};
    kernels::StepOperands operands = {};
    Ref<Body> state[state_count] = {};
  };

  static std::string state_name(const Slot& slot, int k) { return concat({slot.name, ".", Rule::state_names[k]}); }

  [[gnu::noinline]] void follow(const Trail& trail, const Ref<Identity>& identity) {
    slots_.push_back({to_string(trail), identity});
  }

  Job plan(Slot& slot, const AnyTensor& gradient) const {
    const Body& parameter = *slot.identity->body;
    Job job{&slot, gradient, parameter.shape.numel(), kernels_[static_cast<int>(parameter.dtype)]};
    if (job.kernel == nullptr) {
      fail(Rule::name, {"'", slot.name, "' now holds ", parameter.dtype, ", expected a type that the module had."});
    }
    Options options = groups_.at(slot.group);
    options.lr *= lr_factor_;
    job.step = Rule::coefficients(options, slot.steps + 1, !slot.state[0]);
    job.operands = {parameter.data, body(gradient).data, {}};
    for (int k = 0; k < Rule::states_in_use(options); ++k) {
      job.state[k] = slot.state[k] ? slot.state[k] : allocate_state(parameter);
      constexpr double zero = 0;
      if (!slot.state[k]) fill_elements(*job.state[k], &zero);
      job.operands.state[k] = job.state[k]->data;
    }
    return job;
  }

  static void commit(const Job& job) {
    ++job.slot->steps;
    job.slot->identity->body->storage->bump_version();
    for (int k = 0; k < state_count; ++k) {
      if (job.state[k]) job.slot->state[k] = job.state[k];
    }
  }

  std::vector<Slot> slots_;
  /// A map, so that references to options stay valid as groups are added.
  std::map<Index, Options> groups_;
  double lr_factor_ = 1;
  /// By DType. Only those for the module's element types are compiled.
  Kernel kernels_[4] = {};
};

}  // namespace weft::detail
