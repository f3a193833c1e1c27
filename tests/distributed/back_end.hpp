#pragma once

#include <functional>
#include <string>
#include <weft/weft.hpp>

#include "support/checks.hpp"

// The tests tagged [group] are compiled once, and run on whichever back end their program was linked with.
namespace weft::test {

struct BackEnd {
  /// Runs `body` as each rank of a new world, and throws what it throws.
  void (*run)(int ranks, double timeout, const std::function<void(dist::Group&)>& body) =
      [](int ranks, double timeout, const std::function<void(dist::Group&)>& body) {
        dist::spawn(ranks, body, {.timeout = timeout});
      };
  /// Where the tensors of a rank of the world are.
  Device (*device_of)(int rank) = [](int /*rank*/) { return Device::cpu(); };
};

inline BackEnd back_end;

/// Catch2's assertions are for one thread only.
inline void expect(bool holds, const std::string& note = {}, int line = __builtin_LINE(),
                   const char* file = __builtin_FILE()) {
  if (!holds) throw std::logic_error(detail::concat({file, ":", line, ": the expectation failed. ", note}));
}

/// Expects an Error whose message has all of `words`.
inline void expect_error(std::initializer_list<std::string_view> words, const std::function<void()>& action,
                         int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
  const std::string message = error_of(action);
  for (const std::string_view word : words) expect(message.find(word) != std::string::npos, message, line, file);
}

inline void on_ranks(int ranks, const std::function<void(dist::Group&)>& body, double timeout = 60) {
  back_end.run(ranks, timeout, [&](dist::Group& world) {
    const OnDevice place(back_end.device_of(world.rank()));
    body(world);
  });
}

}  // namespace weft::test
