#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "weft/compile/history.hpp"

namespace weft {

/// A place where a compiled function had to run what was pending.
struct GraphBreak {
  std::string reason;
  /// "model.cpp:42". It is empty unless the program was built with -g1 or -g, and addr2line is installed.
  std::string where;
};

/// What a compiled function did in its last call. Print it to see each graph, and what was fused.
class CompileReport {
 public:
  /// How many graphs ran.
  Index graphs = 0;
  std::vector<GraphBreak> breaks;
  /// How many graphs have run so far in the backward of that call.
  Index backward_graphs = 0;
  /// Over all calls and their backwards, and how many of those plans are still kept.
  Index plans_built = 0, plans_cached = 0;

  CompileReport() = default;

  explicit CompileReport(const detail::graphs::History& history) {
    const std::lock_guard lock(history.mutex);
    graphs = history.graphs;
    backward_graphs = static_cast<Index>(history.backward.size());
    plans_built = history.function->plans.built();
    plans_cached = history.function->plans.size();
    forward_ = history.forward;
    backward_ = history.backward;
    inlined_ = history.inlined;
    detail::SourceLines sources;
    for (const auto& cut : history.breaks) cut.stack->announce(sources);
    for (const auto& [reason, stack, graphs_before] : history.breaks) {
      breaks.push_back({reason, stack->user_line(sources)});
      graphs_before_.push_back(graphs_before);
    }
  }

  /// One of the graphs in Graphviz's language. Ops that run as one share a box.
  std::string graphviz(Index graph = 0) const {
    if (graph < 0 || graph >= static_cast<Index>(forward_.size())) {
      detail::fail("graphviz", {"'graph' is ", graph, ", expected one of the last call's ", forward_.size(), "."});
    }
    const Plan& plan = *forward_[graph];
    std::string text = "digraph {\n";
    detail::List<Index> maker(plan.values.size());
    for (Index& at : maker) at = -1;
    for (Index at = 0; at < static_cast<Index>(plan.listing.size()); ++at) {
      const detail::graphs::Listed& line = plan.listing[at];
      if (line.step < 0) continue;
      const std::string node = detail::concat({"op", at, " [label=\"", quoted(line.name), "\\n", line.shape, "\"];"});
      text += is_fused(plan, line) ? detail::concat({"  subgraph cluster_", line.step, " { ", node, " }\n"})
                                   : detail::concat({"  ", node, "\n"});
      for (const int input : line.inputs) {
        if (input < 0) continue;
        if (maker[input] < 0) text += detail::concat({"  input", input, " [shape=box];\n"});
        text += maker[input] < 0 ? detail::concat({"  input", input, " -> op", at, ";\n"})
                                 : detail::concat({"  op", maker[input], " -> op", at, ";\n"});
      }
      for (const int output : line.outputs) {
        if (output >= 0) maker[output] = at;
      }
    }
    return text + "}\n";
  }

  friend std::string to_string(const CompileReport& report) { return report.text(); }

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const CompileReport& report) {
    return out << report.text();
  }

 private:
  using Plan = detail::graphs::Plan;

  static bool is_fused(const Plan& plan, const detail::graphs::Listed& line) {
    return plan.steps[line.step].product >= 0 || plan.steps[line.step].members.size() > 1;
  }

  static std::string quoted(std::string_view name) {
    std::string text;
    for (const char letter : name) (text += letter == '"' || letter == '\\' ? "\\" : "") += letter;
    return text;
  }

  static std::string values(const detail::List<int>& numbers) {
    std::string text;
    for (const int number : numbers) {
      if (number >= 0) text += detail::concat({text.empty() ? "%" : ", %", number});
    }
    return text;
  }

  static std::string text_of(const Plan& plan, const detail::graphs::Listed& line, std::string_view indent) {
    const bool recomputed = line.outputs[0] >= 0 && plan.values[line.outputs[0]].recomputed;
    return detail::concat({indent, values(line.outputs), " = ", line.name, "(", values(line.inputs), ") ", line.dtype,
                           line.shape, line.note.empty() ? "" : "; ", line.note,
                           recomputed ? "; backward makes it again" : "", "\n"});
  }

  static std::string text_of(const Plan& plan) {
    std::string text, dropped;
    for (const detail::graphs::Step& step : plan.steps) {
      const bool fused = is_fused(plan, plan.listing[step.members[0]]);
      if (fused) text += "  fused:\n";
      if (step.product >= 0) text += text_of(plan, plan.listing[step.product], "    ");
      for (const int member : step.members) text += text_of(plan, plan.listing[member], fused ? "    " : "  ");
    }
    for (const detail::graphs::Listed& line : plan.listing) {
      if (line.step < 0) dropped += text_of(plan, line, "    ");
    }
    return dropped.empty() ? text : text + "  dropped:\n" + dropped;
  }

  std::string text() const {
    std::string text =
        detail::concat({"graphs: ", graphs, ", breaks: ", breaks.size(), ", plans built: ", plans_built, "\n"});
    for (const std::string& name : inlined_) text += detail::concat({"allowed in the graph: ", name, "\n"});
    std::size_t next = 0;
    for (std::size_t graph = 0; graph <= forward_.size(); ++graph) {
      const auto is_due = [&] { return graph == forward_.size() || graphs_before_[next] <= static_cast<Index>(graph); };
      for (; next < breaks.size() && next < graphs_before_.size() && is_due(); ++next) {
        const GraphBreak& cut = breaks[next];
        text += detail::concat({"break", cut.where.empty() ? "" : " at ", cut.where, ": ", cut.reason, "\n"});
      }
      if (graph < forward_.size()) text += detail::concat({"graph ", graph, "\n", text_of(*forward_[graph])});
    }
    for (std::size_t graph = 0; graph < backward_.size(); ++graph) {
      text += detail::concat({"backward graph ", graph, "\n", text_of(*backward_[graph])});
    }
    return text;
  }

  detail::List<detail::Ref<Plan>> forward_, backward_;
  detail::List<Index> graphs_before_;
  detail::List<std::string> inlined_;
};

}  // namespace weft
