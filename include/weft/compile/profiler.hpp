#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "weft/compile/profiler/formats.hpp"
#include "weft/io/file.hpp"

namespace weft {

/// Copies that did nothing but change a layout, from one line of the program.
struct LayoutCopies {
  std::string op;
  /// "model.cpp:42". It is empty unless the program was built with -g1 or -g, and addr2line is installed.
  std::string where;
  Index count = 0;
  std::size_t bytes = 0;
};

/// `ProfileScope scope("encoder");` names what the thread does until the end of the scope, if it is being profiled.
class ProfileScope {
 public:
  [[nodiscard]] explicit ProfileScope(std::string_view name) : span_(detail::Activity::scope, name) {}

 private:
  detail::TracedSpan span_;
};

namespace detail {

/// It is a template only so that other programs need not compile it.
template <class Rows, class Copies>
class BasicProfiler {
 public:
  [[nodiscard]] BasicProfiler() : log_(new EventLog<Once<Rows>>) {
    if (tracer != nullptr) fail("Profiler", {"this thread is being profiled already.\nstop() that one first."});
    tracer = log_.get();
  }
  BasicProfiler(const BasicProfiler&) = delete;
  BasicProfiler& operator=(const BasicProfiler&) = delete;
  ~BasicProfiler() { stop(); }

  /// Call it on the thread that is being profiled.
  void stop() {
    if (tracer == log_.get()) tracer = nullptr;
    const std::lock_guard lock(log_->mutex);
    log_->stopped = true;
  }

  /// The slowest first. An op's time includes the ops that it calls, which have no rows of their own.
  Rows ops() const { return sorted(log_->ops); }
  Rows scopes() const { return sorted(log_->scopes); }
  Rows collectives() const { return sorted(log_->collectives); }

  Copies layout_copies() const {
    const std::lock_guard lock(log_->mutex);
    Copies result;
    detail::SourceLines sources;
    for (const auto& copy : log_->copies) copy.stack->announce(sources);
    for (const auto& [stack, op, count, bytes] : log_->copies) {
      const std::string where = stack->user_line(sources);
      auto same = result.begin();
      while (same != result.end() && (same->op != op || same->where != where)) ++same;
      LayoutCopies& row = same != result.end() ? *same : result.emplace_back(LayoutCopies{op, where});
      row.count += count;
      row.bytes += bytes;
    }
    return result;
  }

  std::string table() const {
    std::string text = "------------ forward ------- ----------- backward ------\n" + table_of("op", ops()) +
                       table_of("scope", scopes()) + table_of("collective", collectives());
    for (const LayoutCopies& row : layout_copies()) {
      text += concat({fixed(static_cast<double>(row.count), 8, 0), " layout copies,", mebibytes(row.bytes), " MiB, by ",
                      row.op, row.where.empty() ? "" : " at ", row.where, "\n"});
    }
    return text;
  }

  /// JSON for chrome://tracing or Perfetto, with one lane for this thread and one for communication.
  std::string chrome_trace() const {
    const std::lock_guard lock(log_->mutex);
    return chrome_trace_of(*log_);
  }

  void save_chrome_trace(const FileName& path) const {
    const std::string text = chrome_trace();
    ReplacementFile file("save_chrome_trace", path);
    file.write(text.data(), static_cast<Index>(text.size()));
    file.commit();
  }

 private:
  Rows sorted(const List<ProfileRow>& given) const {
    const std::lock_guard lock(log_->mutex);
    const auto is_slower = [](const ProfileRow& a, const ProfileRow& b) {
      return a.forward.seconds + a.backward.seconds > b.forward.seconds + b.backward.seconds;
    };
    // Not stable_sort: clang 19 warns about that of libstdc++ 12.
    Rows rows;
    for (const ProfileRow& row : given) rows.insert(std::upper_bound(rows.begin(), rows.end(), row, is_slower), row);
    return rows;
  }

  Ref<EventLog<Once<Rows>>> log_;
};

}  // namespace detail

/// `Profiler profiler;` times this thread's ops, and the collectives that it starts, until stop() or the end of the
/// scope.
using Profiler = detail::BasicProfiler<std::vector<ProfileRow>, std::vector<LayoutCopies>>;

}  // namespace weft
