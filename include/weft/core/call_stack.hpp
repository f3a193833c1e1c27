#pragma once

#include <unwind.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/core/ref.hpp"
#include "weft/core/source_lines.hpp"

namespace weft::detail {

/// Where a call came from. An operator cannot take a std::source_location, so this keeps return addresses, which is
/// cheap, and has the program's debug information read only if someone asks.
class CallStack : public Counted {
 public:
  CallStack() {
    _Unwind_Backtrace(
        [](_Unwind_Context* context, void* self) {
          auto& stack = *static_cast<CallStack*>(self);
          stack.addresses_[stack.depth_++] = _Unwind_GetIP(context) - 1;
          return stack.depth_ < max_depth ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        this);
  }

  bool same_as(const CallStack& other) const {
    int frame = 0;
    while (frame < depth_ && addresses_[frame] == other.addresses_[frame]) ++frame;
    return frame == depth_ && frame == other.depth_;
  }

  /// Ahead of user_line, so that many stacks share one reading.
  [[gnu::cold]] void announce(SourceLines& sources) const {
    for (int frame = 0; frame < depth_; ++frame) sources.expect(addresses_[frame]);
  }

  /// "model.cpp:42" for the innermost frame that is not weft's or the standard library's. Empty if that is unknown.
  [[gnu::cold]] std::string user_line() const {
    SourceLines sources;
    announce(sources);
    return user_line(sources);
  }

  [[gnu::cold]] std::string user_line(SourceLines& sources) const {
    for (int frame = 0; frame < depth_; ++frame) {
      const std::string lines = sources.at(addresses_[frame]);
      if (lines.empty()) return {};
      for (std::size_t at = 0, end = 0; (end = lines.find('\n', at)) != std::string::npos; at = end + 1) {
        const std::string line = lines.substr(at, end - at);
        if (line.starts_with('?') || line.starts_with(':') || line.find(":?") != std::string::npos) return {};
        if (is_library(line)) continue;
        return line.ends_with(":0") ? "" : line.substr(0, line.find(" (discriminator"));
      }
    }
    return {};
  }

 private:
  static constexpr int max_depth = 48;

  static bool is_library(std::string_view line) {
    // This file is <root>/weft/core/call_stack.hpp, or else the single header.
    std::string_view own = __FILE__;
    constexpr std::string_view inside = "core/call_stack.hpp";
    if (own.ends_with(inside)) own.remove_suffix(inside.size());
    while (own.starts_with("./") || own.starts_with("../")) own.remove_prefix(own.find('/') + 1);
    return line.find(own) != std::string_view::npos || line.find("/include/c++/") != std::string_view::npos;
  }

  std::uintptr_t addresses_[max_depth] = {};
  int depth_ = 0;
};

}  // namespace weft::detail
