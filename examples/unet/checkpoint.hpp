#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <weft/weft.hpp>

#include "common/messages.hpp"
#include "unet/training.hpp"

namespace examples::unet {

/// A run's whole state, as one safetensors file.
class Checkpoint {
 public:
  /// Every rank calls it, and the leader writes.
  static void save(const std::filesystem::path& path, const Training& training) {
    StateDict run{{"version", number(version)},
                  {"generator_offset", number(static_cast<i64>(default_generator().offset()))},
                  {"losses", tensor(training.losses, {training.steps_done()})}};
    for_each_field(training.settings, [&](std::string_view name, i64 value) { run.emplace(name, number(value)); });
    for_each_field(training.variant, [&](std::string_view name, i64 value) { run.emplace(name, number(value)); });
    const Variant usual;
    for_each_field(usual, [&](std::string_view name, i64 value) {
      if (run.at(text(name)).as<i64>().item() == value) run.erase(text(name));
    });
    std::map<std::string, StateDict> parts = training.learner->state();
    parts["run"] = run;
    parts["loader"] = training.loader.state_dict();
    if (training.team.leads()) save_safetensors(path, parts);
  }

  explicit Checkpoint(std::filesystem::path path) : path_(std::move(path)) {
    if (!std::filesystem::exists(path_)) fail("--resume: there is no checkpoint ", path_, ".");
    state_ = load_safetensors(path_);
    if (const i64 found = read_number("version"); found != version) {
      fail(path_, " is in format ", found, ", expected ", version, ".");
    }
  }

  Settings settings() const {
    Settings stored;
    for_each_field(stored, [&](std::string_view name, i64& value) { value = read_number(name); });
    return stored;
  }

  Variant variant() const {
    Variant stored;
    for_each_field(stored, [&](std::string_view name, i64& value) {
      if (state_.contains(text("run.", name))) value = read_number(name);
    });
    return stored;
  }

  void restore(Training& training) const try {
    training.learner->restore(state_);
    training.loader.load_state_dict(sub_dict(state_, "loader"));
    training.losses = read("losses").as<float>().to_vector();
    default_generator() = Generator(read_number("seed"), read_number("generator_offset"));
  } catch (const Error& error) {
    fail(path_, " does not fit this model. ", error.what());
  }

 private:
  static constexpr i64 version = 1;

  static AnyTensor number(i64 value) { return full<i64>({}, value); }
  i64 read_number(std::string_view name) const { return read(name).as<i64>().item(); }

  const AnyTensor& read(std::string_view name) const {
    const auto found = state_.find(text("run.", name));
    if (found == state_.end()) fail(path_, " is not a checkpoint of this program: it has no 'run.", name, "'.");
    return found->second;
  }

  std::filesystem::path path_;
  StateDict state_;
};

}  // namespace examples::unet
