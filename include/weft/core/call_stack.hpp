#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#ifdef __linux__
#include <link.h>
#endif

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "weft/core/error.hpp"
#include "weft/core/ref.hpp"

namespace weft::detail {

/// Where a call came from. An operator cannot take a std::source_location, so this keeps return addresses, which is
/// cheap, and has binutils' addr2line read the program's debug information only if someone asks.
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

  /// "model.cpp:42" for the innermost frame that is not weft's or the standard library's. Empty if that is unknown.
  [[gnu::cold]] std::string user_line() const {
    for (int frame = 0; frame < depth_;) {
      const std::string lines = source_lines(frame);
      if (lines.empty()) return {};
      for (std::size_t at = 0, end = 0; (end = lines.find('\n', at)) != std::string::npos; at = end + 1) {
        const std::string line = lines.substr(at, end - at);
        if (line.starts_with('?') || line.starts_with(':') || line.find(":?") != std::string::npos) return {};
        if (!is_library(line)) return line.substr(0, line.find(" (discriminator"));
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

  /// A line for each frame, and one for each function that it was inlined into. Reading debug information is slow, so
  /// this takes all the frames in a row that lie in one binary, and moves `frame` past them.
  std::string source_lines([[maybe_unused]] int& frame) const {
#ifdef __linux__
    const link_map* const object = object_at(addresses_[frame]);
    if (object == nullptr) return {};
    const std::string file = object->l_name[0] != '\0' ? object->l_name : concat({"/proc/", getpid(), "/exe"});
    char offsets[max_depth][24];
    const char* command[max_depth + 5] = {"addr2line", "--inlines", "-e", file.c_str()};
    for (int count = 0; frame < depth_ && object_at(addresses_[frame]) == object; ++frame, ++count) {
      const auto offset = static_cast<unsigned long long>(addresses_[frame] - object->l_addr);
      std::snprintf(offsets[count], sizeof offsets[count], "%llx", offset);
      command[4 + count] = offsets[count];
    }
    return output_of(command);
  }

  static const link_map* object_at(std::uintptr_t address) {
    Dl_info symbol;
    link_map* object = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as integers
    const void* const code = reinterpret_cast<void*>(address);
    const int found = dladdr1(code, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    return found != 0 ? object : nullptr;
  }

  static std::string output_of(const char* const* command) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return {};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    const bool started = posix_spawnp(&child, command[0], &actions, nullptr, const_cast<char**>(command), environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    std::string output;
    char buffer[1024];
    for (ssize_t count = 0; (count = read(ends[0], buffer, sizeof buffer)) != 0;) {
      if (count > 0) output.append(buffer, static_cast<std::size_t>(count));
      if (count < 0 && errno != EINTR) break;
    }
    close(ends[0]);
    if (started) waitpid(child, nullptr, 0);
    return output;
#else
    return {};
#endif
  }

  std::uintptr_t addresses_[max_depth] = {};
  int depth_ = 0;
};

}  // namespace weft::detail
