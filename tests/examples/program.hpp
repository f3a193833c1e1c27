#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "common/messages.hpp"

namespace examples::test {

/// A new folder that goes when the test ends.
class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "weft-example-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail("cannot make ", path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

inline std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read ", path);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Outcome {
  /// -1 if a signal ended the program.
  int status = -1;
  /// stdout and stderr together.
  std::string output;
};

/// Runs `arguments[0]`. With a `signal`, sends it once the program has printed `cue`.
inline Outcome run_program(std::vector<std::string> arguments, int signal = 0, const std::string& cue = "") {
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t k = 0; k < arguments.size(); ++k) argv[k] = arguments[k].data();

  int ends[2];
  if (pipe(ends) != 0) fail("cannot make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  std::string path = text("PATH=", std::getenv("PATH") != nullptr ? std::getenv("PATH") : "");
  char* variables[] = {path.data(), nullptr};
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), variables);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  Outcome outcome;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(ends[0], buffer, sizeof buffer)) > 0;) {
    outcome.output.append(buffer, count);
    if (signal != 0 && outcome.output.find(cue) != std::string::npos) kill(child, std::exchange(signal, 0));
  }
  close(ends[0]);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) fail("cannot run ", arguments[0]);
  if (WIFEXITED(status)) outcome.status = WEXITSTATUS(status);
  return outcome;
}

inline Outcome run_example(const std::string& name, std::vector<std::string> arguments, int signal = 0,
                           const std::string& cue = "") {
  arguments.insert(arguments.begin(), WEFT_TEST_EXAMPLES "/" + name);
  return run_program(std::move(arguments), signal, cue);
}

}  // namespace examples::test
