#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "common/picture.hpp"
#include "examples/program.hpp"
#include "moco/resnet.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

namespace examples::moco::program_test {

using examples::test::contents;
using examples::test::Outcome;
using examples::test::run_example;
using examples::test::Scratch;
using weft::test::near;
using Arguments = std::vector<std::string>;

void write(const std::string& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

void expect(const Outcome& outcome, int status, const std::string& words) {
  CAPTURE(outcome.output, words);
  CHECK(outcome.status == status);
  CHECK(outcome.output.find(words) != std::string::npos);
}

/// 40 images of 8 x 8, to train and to test on. One class is bright above, and the other below.
struct TinyData {
  Scratch scratch;

  TinyData() {
    std::string images{0, 0, 8, 3, 0, 0, 0, 40, 0, 0, 0, 8, 0, 0, 0, 8}, labels{0, 0, 8, 1, 0, 0, 0, 40};
    for (int image = 0; image < 40; ++image) {
      labels += static_cast<char>(image % 2);
      for (int at = 0; at < 64; ++at) images += static_cast<char>((at / 8 < 4) == (image % 2 == 0) ? 200 + image : at);
    }
    for (const std::string split : {"train", "t10k"}) {
      write(scratch / (split + "-images-idx3-ubyte"), images);
      write(scratch / (split + "-labels-idx1-ubyte"), labels);
    }
  }

  Arguments with_paths(Arguments arguments, const std::string& out) const {
    arguments.insert(arguments.end(), {"--width", "4", "--data", scratch / "", "--out", scratch / out});
    return arguments;
  }
  Outcome run(const Arguments& arguments, const std::string& out = "out", int signal = 0) const {
    return run_example("moco", with_paths(arguments, out), signal, "steps/s");
  }
  bool same_encoders(const std::string& a, const std::string& b) const {
    return contents(scratch / (a + "/encoder.safetensors")) == contents(scratch / (b + "/encoder.safetensors"));
  }
};

TEST_CASE_METHOD(TinyData, "moco trains and saves the same encoder on any number of threads", "[moco]") {
  expect(run({"--batch-size", "16", "--steps", "0"}, "untrained"), 0, "before training: 100.00%");
  expect(run({"--batch-size", "16", "--steps", "5", "--threads", "1"}), 0, "after training: 100.00%");
  expect(run({"--batch-size", "16", "--steps", "5", "--threads", "3"}, "again"), 0, "5/5");
  CHECK(same_encoders("out", "again"));
  CHECK(contents(scratch / "out/loss.png").starts_with("\x89PNG"));

  const ResNet<float> encoder({.channels = 1, .classes = 0, .width = 4, .depths = {1, 1, 1, 0}, .small_images = true});
  load_state_dict(encoder, load_safetensors(scratch / "untrained/encoder.safetensors"));
  const auto untrained = encoder.conv1.weight.to_vector();
  load_state_dict(encoder, load_safetensors(scratch / "out/encoder.safetensors"));
  CHECK(encoder.conv1.weight.to_vector() != untrained);
  CHECK(encoder.bn1.num_batches_tracked.item() == 5);

  const std::string trained = contents(scratch / "out/encoder.safetensors");
  expect(run({"--batch-size", "16", "--steps", "0"}), 0, "is now encoder.previous.safetensors");
  CHECK(contents(scratch / "out/encoder.previous.safetensors") == trained);
}

TEST_CASE_METHOD(TinyData, "moco's ranks stop together on Ctrl-C, and processes train as threads do", "[moco]") {
  expect(run({"--batch-size", "16", "--ranks", "2", "--steps", "1000000"}, "stopped", SIGINT), 128 + SIGINT, "Wrote");
  CHECK(std::filesystem::exists(scratch / "stopped/encoder.safetensors"));

  Arguments arguments{"--batch-size", "16", "--ranks", "2", "--steps", "4"};
  const Outcome outcome = run(arguments, "threads");
  expect(outcome, 0, "with 2 ranks");
  expect(outcome, 0, "before training: 100.00%");
  expect(outcome, 0, "after training: 100.00%");
#ifdef WEFT_TEST_LAUNCH
  arguments.insert(arguments.begin(), {WEFT_TEST_LAUNCH, "2", WEFT_TEST_EXAMPLES "/moco_ranks"});
  expect(examples::test::run_program(with_paths(arguments, "processes")), 0, "after training: 100.00%");
  CHECK(same_encoders("threads", "processes"));
#endif
}

TEST_CASE_METHOD(TinyData, "moco refuses settings that cannot work, before it writes anything", "[moco]") {
  expect(run({"--batch-size", "41"}), 1, "at most the 40 training images");
  expect(run({"--batch-size", "16", "--ranks", "3"}), 1, "a multiple of --ranks, 3");
  expect(run({"--momentum", "nan"}), 2, "expected a number from 0 to 1");
  expect(run({"--queue-size", "0"}), 2, "expected a whole number from 1");
  expect(run_example("moco", {"--steps", "1", "classify", "cat.png"}), 2, "excludes");
  CHECK(!std::filesystem::exists(scratch / "out"));
}

TEST_CASE("classify ranks the classes of a model in a folder, and names what is wrong with its files", "[moco]") {
  const Scratch scratch;
  const auto write_config = [&](const std::string& architecture, const std::string& deviation) {
    write(scratch / "config.json",
          text(R"({"num_classes": 3, "architecture": ")", architecture, R"(", "pretrained_cfg": {"std": )", deviation,
               R"(, "input_size": [3, 32, 32], "crop_pct": 0.9, "mean": [0.5, 0.2, 0.1]}})"));
  };
  const auto classify = [&](Arguments arguments = {}) {
    arguments.insert(arguments.begin(), {"classify", scratch / "plain.png", "--model", scratch / ""});
    return run_example("moco", arguments);
  };
  expect(classify(), 1, "plain.png");
  Picture(50, 40, {255, 102, 0}).save_png(scratch / "plain.png");
  expect(classify(), 1, "config.json");
  write_config("resnet18", "[0.5, 0.1, 0.2]");
  expect(classify(), 1, "model.safetensors");

  manual_seed(1);
  ResNet<float> model({.classes = 3});
  save_safetensors(scratch / "model.safetensors", model);
  eval(model);
  const auto logits = model(ones({1, 3, 32, 32}) * tensor({1.F, 2.F, -0.5F}, {3, 1, 1}));
  write(scratch / "labels.txt", "\xEF\xBB\xBFname 0\r\nname 1\r\nname 2\r\n\r\n");
  const Outcome outcome = classify({"--labels", scratch / "labels.txt", "--top", "1"});
  expect(outcome, 0, text("  name ", argmax(logits).item(), "\n"));
  CHECK(near({std::stod(outcome.output.substr(outcome.output.find('%') + 1))}, {max(logits).item()}, 1e-4));

  write(scratch / "labels.txt", "one\ntwo\n");
  expect(classify({"--labels", scratch / "labels.txt"}), 1, "has 2 lines, expected one for each of 3 classes");
  write_config("resnet34", "[0.5, 0.1, 0.2]");
  expect(classify(), 1, "does not fit its config.json");
  write_config("resnet50", "[0.5, 0.1, 0.2]");
  expect(classify(), 1, "expected resnet18 or resnet34");
  write_config("resnet18", "[1, 0, 1]");
  expect(classify(), 1, "expected three numbers above 0");
  write_config("resnet18", "[");
  expect(classify(), 1, "is not the config of a timm model");
}

}  // namespace examples::moco::program_test
