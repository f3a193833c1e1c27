#include <zlib.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::test::unet_program_test {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

void write(const std::string& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

std::string idx(const std::vector<int>& sizes, int values) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  int count = 1;
  for (const int size : sizes) {
    bytes += {0, 0, 0, static_cast<char>(size)};
    count *= size;
  }
  for (int k = 0; k < count; ++k) bytes += static_cast<char>(k * 7 % values);
  return bytes;
}

/// A tiny data set, whose training images are gzipped. An epoch is three batches, the last of them short.
struct TinyData {
  Scratch scratch;
  std::string images = scratch / "train-images-idx3-ubyte.gz", labels = scratch / "train-labels-idx1-ubyte";
  std::string checkpoint = scratch / "out/checkpoint.safetensors";

  TinyData() {
    const std::string pixels = idx({70, 4, 4}, 251);
    gzFile file = gzopen(images.c_str(), "wb");
    gzwrite(file, pixels.data(), pixels.size());
    gzclose(file);
    write(labels, idx({70}, 10));
    write(scratch / "t10k-images-idx3-ubyte", idx({5, 4, 4}, 251));
    write(scratch / "t10k-labels-idx1-ubyte", idx({5}, 10));
  }

  Outcome run(Arguments arguments, const std::string& out = "out", int signal = 0) const {
    arguments.insert(arguments.end(), {"--data", scratch / "", "--out", scratch / out});
    return run_example("unet", arguments, signal, "steps/s");
  }

  void check_same(const std::string& a, const std::string& b) const {
    for (const char* file : {"/checkpoint.safetensors", "/model.safetensors", "/samples.png", "/loss.png"}) {
      INFO(file);
      const bool same = contents(scratch / (a + file)) == contents(scratch / (b + file));
      CHECK(same);
    }
  }
};

void expect(const Outcome& outcome, int status, const std::string& words) {
  INFO("expected '" << words << "' in: " << outcome.output);
  REQUIRE(outcome.status == status);
  REQUIRE(outcome.output.find(words) != std::string::npos);
}

TEST_CASE("a compiled run learns as an uncompiled one does, and --profile shows what was fused") {
  const TinyData data;
  const Outcome fast = data.run({"--steps", "3", "--compile", "--profile"}, "fast");
  const Outcome plain = data.run({"--steps", "3", "--no-compile", "--profile"}, "plain");
  REQUIRE(fast.status == 0);
  REQUIRE(plain.status == 0);
  CHECK(fast.output.find(" + ") != std::string::npos);
  CHECK(plain.output.find(" + ") == std::string::npos);
  CHECK(contents(data.scratch / "fast/trace.json").starts_with("{\"traceEvents\""));
  const auto losses = [&](const std::string& out) {
    return weft::load_safetensors(data.scratch / (out + "/checkpoint.safetensors")).at("run.losses").as<float>();
  };
  CHECK(weft::allclose(losses("fast"), losses("plain"), 1e-4));
}

TEST_CASE_METHOD(TinyData, "N steps, a resume and N more equal 2N steps, on any threads", "[unet]") {
  expect(run({"--steps", "8", "--seed", "5", "--layout", "contiguous", "--threads", "2"}, "whole"), 0, "\ntest error ");
  expect(run({"--steps", "4", "--seed", "5", "--layout", "contiguous", "--threads", "1"}), 0, "4/4");
  expect(run({"--steps", "8", "--resume"}), 0, "Resuming at step 4 of 8");
  check_same("whole", "out");

  const auto stored = weft::load_safetensors(checkpoint);
  const auto bias = weft::load_safetensors(scratch / "out/model.safetensors").at("head.bias").as<float>().item();
  CHECK(bias == stored.at("average.head.bias").as<float>().item());
  CHECK(bias != stored.at("model.head.bias").as<float>().item());
}

TEST_CASE_METHOD(TinyData, "a run without options needs no more in its checkpoint than format 1 began with", "[unet]") {
  expect(run({"--steps", "1"}), 0, "1/1");
  const auto stored = weft::load_safetensors(checkpoint);
  Arguments names;
  for (const auto& [name, value] : weft::sub_dict(stored, "run")) names.push_back(name);
  CHECK(names == Arguments{"autocast", "channels_last", "data_fingerprint", "generator_offset", "losses",
                           "schedule_steps", "seed", "steps", "version"});
  CHECK(weft::sub_dict(stored, "model").size() ==
        weft::load_safetensors(WEFT_TEST_DATA "/unet.safetensors").size() - 5);  // PyTorch's gradients, and 5 others
  CHECK(stored.at("model.label.weight").size(0) == 10);
  expect(run({"--steps", "2", "--resume"}), 0, "Resuming at step 1 of 2");
}

TEST_CASE_METHOD(TinyData, "a bf16 run resumes in bf16, and its losses are close to those of f32", "[unet]") {
  expect(run({"--steps", "4", "--precision", "bf16", "--threads", "2"}, "whole"), 0, "4/4");
  expect(run({"--steps", "2", "--precision", "bf16", "--threads", "1"}), 0, "2/2");
  expect(run({"--steps", "4", "--resume"}), 0, "Resuming at step 2 of 4");
  check_same("whole", "out");

  expect(run({"--steps", "4", "--precision", "f32"}, "exact"), 0, "4/4");
  const auto last_loss = [&](const std::string& out) {
    return weft::load_safetensors(scratch / (out + "/checkpoint.safetensors"))
        .at("run.losses")
        .as<float>()
        .to_vector()
        .back();
  };
  CHECK(last_loss("out") != last_loss("exact"));
  CHECK(std::abs(last_loss("out") / last_loss("exact") - 1) < 0.01);
  expect(run({"--precision", "f16"}), 2, "--precision");
}

TEST_CASE_METHOD(TinyData, "Ctrl-C and SIGTERM save, and the run goes on as if nothing had happened", "[unet]") {
  expect(run({}, "out", SIGINT), 128 + SIGINT, "--resume");
  expect(run({"--resume"}, "out", SIGTERM), 128 + SIGTERM, "--resume");
  const std::string steps = text(weft::load_safetensors(checkpoint).at("run.losses").numel() + 2);
  expect(run({"--resume", "--steps", steps}), 0, "test error");
  expect(run({"--steps", steps}, "whole"), 0, "test error");
  check_same("whole", "out");
}

TEST_CASE_METHOD(TinyData, "--ranks is refused by a program that was started alone", "[unet]") {
  expect(run({"--ranks", "2"}), 1, "--ranks is 2, but the program was started on 1");
  expect(run({"--ranks", "0"}), 2, "--ranks");
  expect(run({"--fsdp"}), 1, "--fsdp needs --ranks");
}

#ifdef WEFT_TEST_LAUNCH
TEST_CASE_METHOD(TinyData, "several ranks follow one process, save on Ctrl-C, and resume bit for bit", "[unet][mpi]") {
  const auto launch = [&](const char* ranks, Arguments arguments, const std::string& out, int signal = 0) {
    arguments.insert(arguments.begin(), {WEFT_TEST_LAUNCH, ranks, WEFT_TEST_EXAMPLES "/unet_ranks", "--ranks", ranks});
    arguments.insert(arguments.end(), {"--data", scratch / "", "--out", scratch / out});
    return run_program(arguments, signal, "steps/s");
  };
  const auto losses = [&](const std::string& out) {
    return weft::load_safetensors(scratch / (out + "/checkpoint.safetensors")).at("run.losses").as<float>().to_vector();
  };

  expect(launch("2", {}, "out", SIGINT), 128 + SIGINT, "Add --resume");
  const std::string steps = text(losses("out").size() + 2);
  const Outcome resumed = launch("2", {"--resume", "--steps", steps}, "out");
  expect(resumed, 0, "test error");
  CHECK(resumed.output.find("Resuming") == resumed.output.rfind("Resuming"));
  expect(launch("2", {"--steps", steps}, "whole"), 0, "with 2 ranks");
  check_same("whole", "out");

  // The third batch has 6 images, so one of 7 ranks gets none.
  expect(run({"--steps", "8"}, "alone"), 0, "8/8");
  expect(launch("7", {"--steps", "4"}, "mixed"), 0, "4/4");
  expect(run({"--steps", "8", "--resume"}, "mixed"), 0, "8/8");
  for (std::size_t k = 0; k < 8; ++k) CHECK(std::abs(losses("mixed").at(k) / losses("alone").at(k) - 1) < 1e-5);
  expect(run({"--steps", "2"}, "sharded"), 0, "2/2");
  expect(launch("2", {"--steps", "5", "--resume", "--fsdp"}, "sharded"), 0, "test error");
  expect(run({"--steps", "8", "--resume"}, "sharded"), 0, "8/8");
  for (std::size_t k = 0; k < 8; ++k) CHECK(std::abs(losses("sharded").at(k) / losses("alone").at(k) - 1) < 1e-5);
  expect(launch("2", {"--resume"}, "absent"), 1, "there is no checkpoint");
}
#endif

TEST_CASE_METHOD(TinyData, "a checkpoint that cannot be resumed gets an error and is left alone", "[unet]") {
  expect(run({"--resume"}), 1, "there is no checkpoint");
  expect(run({}, "out", SIGINT), 128 + SIGINT, "saved");
  const std::string saved = contents(checkpoint);
  const auto refused = [&](const Arguments& arguments, const std::string& words) {
    const std::string before = contents(checkpoint);
    expect(run(arguments), 1, words);
    const bool untouched = contents(checkpoint) == before;
    CHECK(untouched);
  };

  refused({"--resume", "--steps", "0"}, "is at step");
  refused({"--resume", "--seed", "1"}, "began with 0");
  refused({"--steps", "9", "--schedule-steps", "8"}, "at most --schedule-steps");
  write(labels, idx({70}, 9));
  refused({"--resume"}, "other images");
  write(labels, idx({70}, 10));

  auto state = weft::load_safetensors(checkpoint);
  state.erase("model.head.bias");
  weft::save_safetensors(checkpoint, state);
  refused({"--resume"}, "head.bias");
  state["run.version"] = weft::full<weft::i64>({}, 2);
  weft::save_safetensors(checkpoint, state);
  refused({"--resume"}, "format 2");
  write(checkpoint, contents(scratch / "out/model.safetensors"));
  refused({"--resume"}, "not a checkpoint");
  write(checkpoint, saved.substr(0, saved.size() / 2));
  refused({"--resume"}, "truncated");

  write(checkpoint, saved);
  expect(run({"--resume", "--steps", "2000"}, "out", SIGINT), 128 + SIGINT, "schedule changes from 1500 steps to 2000");
  const std::string latest = contents(checkpoint);
  expect(run({}, "out", SIGINT), 128 + SIGINT, "Starting afresh");
  const bool kept = contents(scratch / "out/checkpoint.previous.safetensors") == latest;
  CHECK(kept);
}

TEST_CASE_METHOD(TinyData, "damaged data gets an error that names the file, before anything is written", "[unet]") {
  const auto refused = [&](const std::string& path, const std::string& bytes, const std::string& words) {
    const std::string before = contents(path);
    write(path, bytes);
    expect(run({}), 1, path + words);
    write(path, before);
  };
  std::string zipped = contents(images);
  refused(images, zipped.substr(0, zipped.size() / 2), " is truncated");
  refused(images, zipped.substr(0, zipped.size() - 3), " is truncated");
  zipped[zipped.size() - 6] ^= 1;  // in the checksum
  refused(images, zipped, " is damaged");
  refused(images, "", " is truncated");
  refused(images, "<html>Not found</html>", " is not an IDX file");
  refused(images, idx({70, 4, 4}, 9).substr(0, 4) + std::string(12, '\xff'), " is damaged");
  refused(images, idx({70, 4, 6}, 9), " holds images of 4 x 6");
  refused(images, idx({0, 4, 4}, 9), " holds no images");
  refused(labels, idx({70}, 10).substr(0, 50), " is truncated");
  refused(labels, idx({70}, 10) + "x", " is damaged");
  refused(labels, idx({69}, 10), " holds 69 labels");
  refused(labels, idx({70}, 11), " holds the label 10");
  fs::remove(labels);
  expect(run({}), 1, "train-labels-idx1-ubyte");
  expect(run_example("unet", {"--data", scratch / "absent", "--out", scratch / "out"}), 1, "there is no folder");
  CHECK(!fs::exists(scratch / "out"));
}

TEST_CASE_METHOD(TinyData, "a bad option gets an error that names it, before any training", "[unet]") {
  expect(run({"--help"}), 0, "--resume");
  for (const Arguments& bad : std::vector<Arguments>{{"--steps", "-1"},
                                                     {"--steps", "1.5"},
                                                     {"--steps", "many"},
                                                     {"--threads", "0"},
                                                     {"--seed", "-1"},
                                                     {"--layout", "sideways"},
                                                     {"--device", "gpu"},
                                                     {"--device", "cuda:-1"},
                                                     {"--schedule-steps", "0"},
                                                     {"--colour"}}) {
    expect(run(bad), 2, bad[0]);
  }
  expect(run({"--device", "cuda:63"}), 1, "weft::Device::cuda: ");
  CHECK(!fs::exists(scratch / "out"));
  expect(run({}, "train-labels-idx1-ubyte/out"), 1, "cannot make the output folder");
}

}  // namespace examples::test::unet_program_test
