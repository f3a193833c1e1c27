#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "weft/core/call_stack.hpp"
#include "weft/core/list.hpp"
#include "weft/core/tracer.hpp"
#include "weft/gpu/runtime.hpp"

namespace weft {

/// What all the calls of an op, or of a scope, took in one direction.
struct Cost {
  Index calls = 0;
  double seconds = 0;
  /// The tensor memory that they allocated. For a collective, what it was given to send.
  std::size_t bytes = 0;
};

struct ProfileRow {
  std::string name;
  Cost forward, backward;
};

namespace detail {

/// What a Profiler collects.
template <class Lazy>
class EventLog final : public Tracer {
 public:
  /// Later events count in the totals, but are left out of the trace.
  static constexpr std::size_t most_events = 1'000'000;

  struct Event {
    std::string name;
    Activity activity;
    double start, end;
    std::size_t bytes;
  };

  struct Copies {
    Ref<CallStack> stack;
    std::string op;
    Index count;
    std::size_t bytes;
  };

  void begin(Activity activity, std::string_view name) override {
    if (activity == Activity::backward_pass) ++backward_passes_;
    open_.push_back({{std::string(name), activity, steady_seconds(), 0, allocated_}, 0, 0});
  }

  void end(Device device) noexcept override {
    Open span = std::move(open_.back());
    open_.pop_back();
    if (span.event.activity == Activity::backward_pass) --backward_passes_;
    try {
      if (device.is_cuda()) gpu::table<gpu::Runtime>().wait(device);
      span.event.end = steady_seconds();
      span.event.bytes = allocated_ - span.event.bytes;
      const std::lock_guard lock(mutex);
      if (stopped) return;
      count(span);
      keep(std::move(span.event));
    } catch (...) {  // NOLINT(bugprone-empty-catch): a profile that lacks an event is better than an abort
    }
  }

  void allocated(std::size_t bytes) override { allocated_ += bytes; }

  void copied_layout(std::size_t bytes) override {
    const Ref<CallStack> stack(new CallStack);
    const Open* const op = enclosing_op();
    const std::string name = op == nullptr                              ? "to_layout"
                             : op->event.activity == Activity::backward ? op->event.name + " backward"
                                                                        : op->event.name;
    const std::lock_guard lock(mutex);
    Copies* found = copies.begin();
    while (found != copies.end() && (found->op != name || !found->stack->same_as(*stack))) ++found;
    if (found == copies.end()) found = &copies.push_back({stack, name, 0, 0});
    ++found->count;
    found->bytes += bytes;
  }

  void communicated(std::string_view name, double start, double end, std::size_t bytes) noexcept override {
    try {
      const std::lock_guard lock(mutex);
      if (stopped) return;
      add(row(collectives, name).forward, end - start, bytes);
      keep({std::string(name), Activity::communication, start, end, bytes});
    } catch (...) {  // NOLINT(bugprone-empty-catch): as above
    }
  }

  /// Guards what follows.
  std::mutex mutex;
  const double start = steady_seconds();
  bool stopped = false;
  List<ProfileRow> ops, scopes, collectives;
  List<Copies> copies;
  List<Event> events;

 private:
  struct Open {
    /// Until it ends, its `bytes` are those allocated before it.
    Event event;
    /// What belongs to the compiled steps that it made run.
    double others_seconds;
    std::size_t others_bytes;
  };

  static ProfileRow& row(List<ProfileRow>& rows, std::string_view name) {
    for (ProfileRow& known : rows) {
      if (known.name == name) return known;
    }
    return rows.push_back({std::string(name), {}, {}});
  }

  static void add(Cost& cost, double seconds, std::size_t bytes) {
    ++cost.calls;
    cost.seconds += seconds;
    cost.bytes += bytes;
  }

  /// The innermost open span that has a row among the ops. The ops that it calls are part of it.
  Open* enclosing_op() {
    Open* found = nullptr;
    for (Open& span : open_) {
      const Activity activity = span.event.activity;
      if (activity == Activity::step || activity == Activity::backward ||
          (activity == Activity::op && found == nullptr)) {
        found = &span;
      }
    }
    return found;
  }

  void count(const Open& span) {
    const Event& event = span.event;
    const double seconds = event.end - event.start;
    if (event.activity == Activity::scope || event.activity == Activity::backward_pass) {
      ProfileRow& scope = row(scopes, event.name);
      const bool backward = backward_passes_ > 0 || event.activity == Activity::backward_pass;
      return add(backward ? scope.backward : scope.forward, seconds, event.bytes);
    }
    Open* const outer = enclosing_op();
    if (outer != nullptr && event.activity == Activity::op) return;
    ProfileRow& op = row(ops, event.name);
    add(backward_passes_ > 0 ? op.backward : op.forward, seconds - span.others_seconds,
        event.bytes - span.others_bytes);
    if (outer == nullptr) return;
    outer->others_seconds += seconds;
    outer->others_bytes += event.bytes;
  }

  void keep(Event event) {
    if (events.size() < most_events) events.push_back(std::move(event));
  }

  List<Open> open_;
  std::size_t allocated_ = 0;
  int backward_passes_ = 0;
};

}  // namespace detail
}  // namespace weft
