#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/gpu/optimizers.hpp"
#include "weft/nn/enable_training.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/state_reader.hpp"
#include "weft/ops/operands.hpp"
#include "weft/optim/blocks.hpp"
#include "weft/optim/parameter_state.hpp"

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

[[noreturn]] inline void fail_without_parameters(std::string_view op) {
  fail(op, {"the module has no parameters, expected at least one.\nA plain Tensor is not trained: use a Parameter."});
}

/// An optimizer that updates each element on its own. A Rule gives its `name`, its `Options` and their `check`, the
/// `state_names` of its tensors and how many are in use, and the `Step` kernel with its `coefficients`.
template <class Rule>
class Optimizer {
 public:
  using Options = typename Rule::Options;

  /// Follows the parameters of `module`, which may be moved or converted afterwards.
  template <class M>
  requires(!std::derived_from<M, Optimizer>) explicit Optimizer(const M& module, const Options& options = {}) {
    Rule::check(options);
    groups_.emplace(0, options);
    const auto take = [&](const Trail& trail, const auto& parameter) {
      visit_element_of(parameter, []<class T>(T) { enable_step<Step, T>(); });
      follow(trail, identity_of(parameter));
    };
    walk_parameters(module, take);  // on one line, which an error quotes
    if (slots_.empty()) fail_without_parameters(Rule::name);
  }
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  ~Optimizer() = default;

  /// Updates every parameter that has a gradient.
  [[gnu::noinline]] void step() {
    const TracedSpan span(Activity::op, Rule::name);
    for (const auto& group : groups_) Rule::check(group.second);
    std::vector<Job> jobs;
    jobs.reserve(slots_.size());
    for (Slot& slot : slots_) plan(slot, jobs);
    const auto blocks = cut_into_blocks(jobs);
    step_on_gpus(jobs);
    for (const Job& job : jobs) commit(job);
    for_each_block(blocks.size(), [&](Index k) {
      const Job& job = jobs[blocks[k].item];
      job.kernel(job.step, job.operands, blocks[k].begin, blocks[k].end);
    });
    for (const Job& job : jobs) write_back(Rule::name, *job.part, *job.values);
  }

  /// Drops the parameters' gradients.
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
    check_between(Rule::name, "group", group, 0, static_cast<Index>(groups_.size()) - 1);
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
      const ParameterState learnt = slot.state.carried_to(slot.identity->body);
      state.emplace(slot.name + ".step", scalar_tensor<i64>(learnt.steps));
      for (const PartState& part : learnt.parts) {
        for (int k = 0; k < state_count; ++k) {
          if (part.tensors[k]) state.emplace(state_name(slot, part, k), AnyTensor(part.tensors[k]));
        }
      }
    }
    return state;
  }

  /// If it throws, nothing has changed.
  void load_state_dict(const StateDict& state) {
    StateReader<> reader(state, Rule::kind, version);
    const Array<ParameterState> loaded(static_cast<Index>(slots_.size()));
    for (Index at = 0; at < loaded.size(); ++at) {
      const Slot& slot = slots_[at];
      loaded[at] = ParameterState::fresh(slot.identity->body);
      loaded[at].steps = reader.count(slot.name + ".step");
      if (loaded[at].steps == 0) continue;
      for (PartState& part : loaded[at].parts) {
        for (int k = 0; k < state_count; ++k) {
          const std::string name = state_name(slot, part, k);
          if (k >= Rule::required_states && !reader.has(name)) continue;
          const AnyTensor stored = reader.tensor(name, part.dtype, part.shape);
          part.tensors[k] = dense_copy(body(stored), stored.layout());
        }
      }
    }
    reader.finish();
    for (Index at = 0; at < loaded.size(); ++at) slots_[at].state = std::move(loaded[at]);
  }

 private:
  using Step = typename Rule::Step;
  static constexpr int state_count = static_cast<int>(std::size(Rule::state_names));
  static constexpr i64 version = 1;

  struct Slot {
    std::string name;
    Ref<Identity> identity;
    Index group = 0;
    ParameterState state = {};
  };

  /// The step of one part of a parameter. It is checked, and its state allocated, before any other begins.
  struct Job {
    Slot* slot;
    PartState* part_state;
    Body* part;
    Ref<Body> values, gradient;
    /// How many elements the CPU updates.
    Index size;
    StepKernel<Step> kernel;
    i64 steps;
    Step step = {};
    kernels::StepOperands operands = {};
    /// Where the state is new, or had to be laid out anew.
    Ref<Body> state[state_count] = {};
  };

  static std::string state_name(const Slot& slot, const PartState& part, int k) {
    return concat({slot.name, part.path, ".", Rule::state_names[k]});
  }

  [[gnu::noinline]] void follow(const Trail& trail, const Ref<Identity>& identity) {
    slots_.push_back({to_string(trail), identity});
  }

  void plan(Slot& slot, std::vector<Job>& jobs) const {
    const Ref<Body>& parameter = slot.identity->body;
    const AnyTensor gradient = gradient_or_undefined(AnyTensor(parameter));
    if (!gradient.defined()) return;
    if (!slot.state.fits_plain(*parameter)) slot.state = slot.state.carried_to(parameter);
    PartState* next = slot.state.parts.begin();
    for_each_part(parameter, handle(gradient), [&](const Trail&, const Ref<Body>& part, const Ref<Body>& slope) {
      if (!slope || slope->shape != part->shape || has_wrapped_gradient(*part)) {
        fail(Rule::name,
             {"the gradient of '", slot.name, next->path, "' is missing or unlike it, expected one of shape ",
              part->shape, " inside the same wrappers."});
      }
      jobs.push_back(plan_part(slot, *next++, part, slope));
    });
  }

  Job plan_part(Slot& slot, PartState& state, const Ref<Body>& part, const Ref<Body>& gradient) const {
    Ref<Body> packed = packed_values(Rule::name, part), slope = packed_values(Rule::name, gradient);
    const Body* const values = packed.get();
    if (!lies_like(*values, *slope)) slope = copy_like(*values, *slope);
    check_write_back(Rule::name, *part, packed);
    Job job{.slot = &slot,
            .part_state = &state,
            .part = part.get(),
            .values = std::move(packed),
            .gradient = std::move(slope),
            .size = is_on_gpu(*values) ? 0 : values->shape.numel(),
            .kernel = step_kernels<Step>[static_cast<int>(values->dtype)].load(std::memory_order_relaxed),
            .steps = slot.state.steps + 1};
    if (job.kernel == nullptr) {
      fail(Rule::name, {"'", slot.name, "' now holds ", values->dtype, ", expected a type that the module had."});
    }
    Options options = groups_.at(slot.group);
    options.lr *= lr_factor_;
    job.step = {Rule::coefficients(options, job.steps, !state.tensors[0])};
    job.operands = {address_for_step(*values), address_for_step(*job.gradient), {}};
    for (int k = 0; k < Rule::states_in_use(options); ++k) {
      const Ref<Body>& old = state.tensors[k];
      if (!old) job.state[k] = zero_state(*values);
      if (old && !lies_like(*values, *old)) job.state[k] = copy_like(*values, *old);
      job.operands.state[k] = address_for_step(*(job.state[k] ? job.state[k] : old));
    }
    return job;
  }

  static void* address_for_step(const Body& tensor) {
    announce_write(Rule::name, tensor);
    return is_on_gpu(tensor) ? tensor.address() : tensor.data();
  }

  static void step_on_gpus(const std::vector<Job>& jobs) {
    Index count = 0;
    for (const Job& job : jobs) count += is_on_gpu(*job.values) ? 1 : 0;
    if (count == 0) return;
    const Array<gpu::StepJob<typename Step::Portable>> list(count);
    auto* next = list.begin();
    for (const Job& job : jobs) {
      const Body& values = *job.values;
      if (is_on_gpu(values)) *next++ = {job.step, job.operands, values.shape.numel(), values.dtype, device_of(values)};
    }
    gpu::table<gpu::Optimizers>().step(list.begin(), count);
  }

  static void commit(const Job& job) {
    job.slot->state.steps = job.steps;
    job.slot->identity->body->storage->bump_version();
    for (int k = 0; k < state_count; ++k) {
      if (job.state[k]) job.part_state->tensors[k] = job.state[k];
    }
  }

  std::vector<Slot> slots_;
  /// A map, so that references to options stay valid as groups are added.
  std::map<Index, Options> groups_;
  double lr_factor_ = 1;
};

}  // namespace weft::detail
