#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <link.h>
#endif

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/list.hpp"

namespace weft::detail {

/// From addresses of code to lines of source, by addr2line. It is slow to read a binary's debug information,
/// so it is run once for all the addresses that are expected in that binary.
class SourceLines {
 public:
  void expect(std::uintptr_t address) { place_at(address); }

  /// A line for the address, and one for each function that it was inlined into. Empty if that is unknown.
  std::string at(std::uintptr_t address) {
    const Place& place = place_at(address);
    if (!place.is_read) read_binary_of(place);
    return place.lines;
  }

 private:
  struct Place {
    std::uintptr_t address = 0;
    bool is_read = false;
    std::string lines;
  };

  Place& place_at(std::uintptr_t address) {
    for (Place& place : places_) {
      if (place.address == address) return place;
    }
    return places_.push_back({address, false, {}});
  }

  void read_binary_of([[maybe_unused]] const Place& wanted) {
#ifdef __linux__
    const link_map* const object = object_at(wanted.address);
    if (object == nullptr) return;
    const std::string file = object->l_name[0] != '\0' ? object->l_name : concat({"/proc/", getpid(), "/exe"});
    List<const char*> command;
    for (const char* word : {"addr2line", "--addresses", "--inlines", "-e", file.c_str()}) command.push_back(word);
    List<Place*> asked;
    for (Place& place : places_) {
      if (place.is_read || object_at(place.address) != object) continue;
      char offset[24];
      std::snprintf(offset, sizeof offset, "%llx", static_cast<unsigned long long>(place.address - object->l_addr));
      place.lines = offset;
      command.push_back(place.lines.c_str());
      asked.push_back(&place);
    }
    command.push_back(nullptr);

    // The lines of each address follow one that repeats it.
    const std::string output = addr2line_output(command);
    std::size_t at = 0;
    for (Place* place : asked) {
      const std::size_t first = output.find('\n', at);
      at = output.find("\n0x", first);
      place->lines = first == std::string::npos ? "" : output.substr(first + 1, at - first);
      place->is_read = true;
      at += at == std::string::npos ? 0 : 1;
    }
  }

  static const link_map* object_at(std::uintptr_t address) {
    Dl_info symbol;
    link_map* object = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as integers
    const void* const code = reinterpret_cast<void*>(address);
    const int found = dladdr1(code, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    return found != 0 ? object : nullptr;
  }

  static std::string addr2line_output(List<const char*>& command) {
#ifdef __clang__
    // That of binutils can miss where a function was inlined, in clang's DWARF 5.
    const char* const usual = std::exchange(*command.begin(), "llvm-addr2line");
    if (std::string output = output_of(command.begin()); !output.empty()) return output;
    *command.begin() = usual;
#endif
    return output_of(command.begin());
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
#endif
  }

  List<Place> places_;
};

}  // namespace weft::detail
