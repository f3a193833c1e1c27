#include "models/table.hpp"

#include <array>
#include <cstdio>
#include <exception>
#include <optional>

#include "common/messages.hpp"
#include "models/trial.hpp"

namespace examples::models {
namespace {

/// A setup's words in the table: its parallelism, precision, layout and mode.
std::array<const char*, 4> words_for(const Setup& setup) {
  constexpr std::array parallelisms{"alone", "ddp", "fsdp"}, precisions{"f64", "f32", "bf16"};
  return {parallelisms.at(static_cast<int>(setup.parallelism)), precisions.at(static_cast<int>(setup.precision)),
          setup.use_channels_last ? "channels_last" : "contiguous", setup.compiled ? "compiled" : "eager"};
}

std::vector<Setup> setups_for(const Subject& subject, const Options& options) {
  std::vector<Setup> setups;
  for (const Parallelism parallelism : {Parallelism::alone, Parallelism::ddp, Parallelism::fsdp}) {
    const int ranks = parallelism == Parallelism::alone ? 1 : options.ranks;
    for (const Precision precision : {Precision::f32, Precision::bf16}) {
      for (const bool use_channels_last : {false, true}) {
        for (const bool compiled : {false, true}) {
          const Setup setup{options.size, ranks, parallelism, precision, compiled, use_channels_last};
          bool wanted = options.selects(subject.name) && (subject.has_layouts || !use_channels_last);
          for (const char* word : words_for(setup)) wanted = wanted && options.selects(word);
          if (wanted) setups.push_back(setup);
        }
      }
    }
  }
  return setups;
}

std::string scientific(double value) {
  char digits[16];
  std::snprintf(digits, sizeof digits, "%.1e", value);
  return digits;
}

/// Prints a row's figures, and returns what is wrong with it.
std::vector<std::string> judge(const Subject& subject, const Setup& setup, const Trial& trial, const Trial& reference,
                               double tolerance_factor) {
  Gap outputs, gradients;
  for (int rank = 0; rank < setup.ranks; ++rank) {
    outputs.widen(gap_between(trial.outputs[rank], reference.outputs[rank]));
    gradients.widen(gap_between(trial.gradients[rank], reference.gradients[rank]));
  }
  const Gap state = gap_between_changes(trial.state, reference.state, reference.first_state);
  std::printf("%8.1e %9.1e %8.1e %8.1f %8.1f  %-10s ", outputs.error, gradients.error, state.error,
              trial.step_milliseconds, trial.peak_megabytes, setup.compiled ? count_by_kind(trial.breaks).c_str() : "");

  std::vector<std::string> faults;
  const auto check = [&](const char* what, const Gap& gap, double tolerance) {
    if (gap.error <= tolerance * tolerance_factor) return;
    faults.push_back(text(what, " '", gap.name, "' is off by ", scientific(gap.error), ", expected at most ",
                          scientific(tolerance * tolerance_factor)));
  };
  const Tolerance tolerance = setup.precision == Precision::bf16 ? subject.for_bf16 : subject.for_f32;
  check("the output", outputs, tolerance.outputs);
  check("the gradient of", gradients, tolerance.gradients);
  check("the change in", state, tolerance.gradients);
  if (setup.precision == Precision::bf16 && outputs.error < subject.for_f32.outputs) {
    faults.emplace_back("the outputs are as exact as in f32, so Autocast has had no effect");
  }
  if (setup.compiled) {
    const AllowedBreaks allowed{trial.buckets, setup.parallelism == Parallelism::fsdp};
    if (std::string fault = fault_in_breaks(trial.breaks, allowed); !fault.empty()) faults.push_back(fault);
  }
  return faults;
}

/// `reference` is kept from one row of a model to the next.
bool run_row(const Subject& subject, const Setup& setup, std::optional<Trial>& reference, double tolerance_factor) {
  const auto [parallelism, precision, layout, mode] = words_for(setup);
  std::printf("%-11s  %-5s  %-4s  %-13s  %-8s  ", subject.name.c_str(), parallelism, precision, layout, mode);
  std::fflush(stdout);
  std::vector<std::string> faults;
  try {
    if (!reference || std::ssize(reference->outputs) != setup.ranks) {
      reference.reset();
      reference = run_trial(subject, {.size = setup.size, .ranks = setup.ranks});
    }
    faults = judge(subject, setup, run_trial(subject, setup), *reference, tolerance_factor);
  } catch (const std::exception& error) {
    faults = {text(reference ? "it threw: " : "the reference threw: ", error.what())};
  }
  say(faults.empty() ? "ok" : "FAILED");
  for (const std::string& fault : faults) say("    ", fault);
  return faults.empty();
}

}  // namespace

bool run_table(const Options& options) {
  if (options.threads) set_num_threads(*options.threads);
  int rows = 0, passed = 0;
  for (const Subject& subject :
       {unet_subject(), bert_subject(), moco_subject(options.size), lstm_subject(), transformer_subject()}) {
    std::optional<Trial> reference;
    for (const Setup& setup : setups_for(subject, options)) {
      if (rows++ == 0) {
        std::printf("%-11s  %-5s  %-4s  %-13s  %-8s  %8s %9s %8s %8s %8s  %s\n", "model", "ranks", "type", "layout",
                    "mode", "outputs", "gradients", "state", "ms/step", "MB/rank", "breaks");
      }
      passed += run_row(subject, setup, reference, options.tolerance_factor) ? 1 : 0;
    }
  }
  if (rows == 0) fail("no row has all of those words. Only unet and moco run in channels_last.");
  say(passed, " of ", rows, " runs passed.");
  return passed == rows;
}

}  // namespace examples::models
