#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "weft/compile/profiler/event_log.hpp"
#include "weft/io/json.hpp"

// A profile as text: a table to read, and a trace for chrome://tracing or Perfetto.
namespace weft::detail {

inline std::string fixed(double value, int width, int decimals) {
  char text[48];
  std::snprintf(text, sizeof text, "%*.*f", width, decimals, value);
  return text;
}

inline std::string mebibytes(std::size_t bytes) { return fixed(static_cast<double>(bytes) / (1 << 20), 10, 2); }

inline std::string columns(const Cost& cost) {
  if (cost.calls == 0) return std::string(28, ' ');
  return fixed(static_cast<double>(cost.calls), 8, 0) + fixed(cost.seconds * 1e3, 10, 2) + mebibytes(cost.bytes);
}

/// Names come last, as they can be of any length.
template <class Rows>
std::string table_of(std::string_view heading, const Rows& rows) {
  if (rows.empty()) return {};
  std::string text = concat({"   calls        ms       MiB   calls        ms       MiB  ", heading, "\n"});
  for (const ProfileRow& row : rows)
    text += concat({columns(row.forward), columns(row.backward), "  ", row.name, "\n"});
  return text;
}

/// JSON has to be UTF-8, and a name need not be.
inline std::string as_utf8(std::string name) {
  if (is_utf8(name)) return name;
  for (char& letter : name) letter = static_cast<unsigned char>(letter) < 0x80 ? letter : '?';
  return name;
}

template <class Lazy>
[[gnu::cold]] std::string chrome_trace_of(const EventLog<Lazy>& log) {
  constexpr std::string_view categories[] = {"scope", "op", "backward_pass", "backward", "compiled", "communication"};
  std::string text = R"({"traceEvents":[
{"name":"thread_name","ph":"M","pid":0,"tid":0,"args":{"name":"compute"}},
{"name":"thread_name","ph":"M","pid":0,"tid":1,"args":{"name":"communication"}})";
  // Whole numbers and a point, as the locale may have another decimal sign.
  const auto microseconds = [](double seconds) {
    const auto nanoseconds = static_cast<Index>(seconds * 1e9);
    return concat({nanoseconds / 1000, ".", concat({1000 + nanoseconds % 1000}).substr(1)});
  };
  for (const auto& event : log.events) {
    text +=
        concat({",\n{\"name\":", json_string(as_utf8(event.name)), R"(,"cat":")",
                categories[static_cast<int>(event.activity)], R"(","ph":"X","pid":0,"tid":)",
                event.activity == Activity::communication ? 1 : 0, R"(,"ts":)", microseconds(event.start - log.start),
                R"(,"dur":)", microseconds(event.end - event.start), R"(,"args":{"bytes":)", event.bytes, "}}"});
  }
  return text + "\n]}\n";
}

}  // namespace weft::detail
