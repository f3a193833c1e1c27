#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "common/image_file.hpp"
#include "examples/program.hpp"
#include "examples/sample_images.hpp"
#include "support/catch.hpp"
#include "unet/image_folder.hpp"

namespace examples::test::unet_options_test {

using Arguments = std::vector<std::string>;

/// Two classes of images in several kinds and sizes, among what else such folders hold.
struct Photos {
  Scratch scratch;
  std::string folder = scratch / "photos";

  Photos() {
    for (int k = 0; k < 11; ++k)
      put_file(text(folder, "/dogs/", k + 10, ".png"), sample_image(k == 9 ? "L.png" : "RGBA.png"));
    put_file(folder + "/cats/IMG_1.JPG", sample_image("turned6.jpg"));
    put_file(folder + "/cats/old ones/b.jpeg", sample_image("noise.png"));
    put_file(folder + "/cats/._IMG_1.JPG", "litter");
    put_file(folder + "/__MACOSX/cats/a.png", "litter");
    put_file(folder + "/notes/about.txt", "no class");
    std::filesystem::create_directory_symlink(folder, folder + "/cats/up");
  }

  /// The results go inside the data folder, where they must not count as images.
  std::string result(const std::string& name) const { return folder + "/" + name; }

  void run(Arguments arguments, const std::string& out, int status, const std::string& words) const {
    arguments.insert(arguments.end(), {"--data", folder, "--out", result(out)});
    const Outcome outcome = run_example("unet", arguments);
    INFO("expected '" << words << "' in: " << outcome.output);
    REQUIRE(outcome.status == status);
    REQUIRE(outcome.output.find(words) != std::string::npos);
  }
};

TEST_CASE_METHOD(Photos, "subfolders are classes, and every tenth image of each is kept for the test", "[unet]") {
  const Data data = unet::load_image_folder(folder, 4);
  CHECK(data.train.classes == 2);
  CHECK(data.train.images.sizes == std::vector<std::int64_t>{12, 3, 4, 4});
  CHECK(data.train.labels.bytes == std::vector<std::uint8_t>{0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1});
  CHECK(data.test.images.bytes == resize_and_crop(read_image(folder + "/dogs/19.png"), 4, 4).pixels);
  CHECK(data.description.find("(classes: cats, dogs), leaving out 2 ") != std::string::npos);

  const Data flat = unet::load_image_folder(folder + "/cats/old ones", 8);
  CHECK(flat.train.classes == 1);
  CHECK(flat.test.images.bytes == flat.train.images.bytes);
  CHECK(flat.description.find("too few") != std::string::npos);
}

TEST_CASE_METHOD(Photos, "a run with every option resumes bit for bit, and samples in colour", "[unet]") {
  const auto with_options = [](const char* steps) -> Arguments {
    return {"--steps", steps, "--image-size", "4", "--linear-attention", "--cross-attention", "--guidance", "2.5"};
  };
  run(with_options("4"), "whole", 0, "on 12 colour images of 4 x 4");
  run(with_options("2"), "out", 0, "2/2");
  run({"--resume", "--steps", "4"}, "out", 0, "Resuming at step 2 of 4");
  const auto same = [&](const std::string& file) {
    return contents(result("whole/" + file)) == contents(result("out/" + file));
  };
  CHECK(same("checkpoint.safetensors"));
  CHECK(same("samples.png"));

  const auto weights = weft::load_safetensors(result("out/model.safetensors"));
  CHECK(weights.at("label.weight").size(0) == 3);
  CHECK(weights.at("stem.weight").size(1) == 3);
  CHECK(weights.contains("enc1.extra.linear.qkv.weight"));
  CHECK(weights.contains("mid.extra.cross.kv.weight"));
  const Image samples = read_image(result("out/samples.png"));
  const auto green = samples.pixels.begin() + samples.height * samples.width;
  CHECK(samples.width == 3 * 10 * 4);
  CHECK(!std::equal(samples.pixels.begin(), green, green));

  run({"--resume", "--guidance", "1"}, "out", 0, "Resuming at step 4 of 4");
  CHECK(same("model.safetensors"));
  CHECK(!same("samples.png"));
  run({"--resume", "--image-size", "8"}, "out", 1, "began with 4");
  run({"--resume", "--drop-condition", "0"}, "out", 1, "began with --drop-condition above 0");
}

TEST_CASE_METHOD(Photos, "options and folders that cannot work get a message before any training", "[unet]") {
  for (const Arguments& bad : std::vector<Arguments>{{"--image-size", "30"},
                                                     {"--image-size", "132"},
                                                     {"--image-size", "big"},
                                                     {"--guidance", "-1"},
                                                     {"--guidance", "nan"},
                                                     {"--guidance", "2,5"},
                                                     {"--drop-condition", "1.5"}}) {
    run(bad, "out", 2, bad[0]);
  }
  put_file(folder + "/dogs/cut.jpg", sample_image("RGB.jpg").substr(0, 300));
  run({}, "out", 1, folder + "/dogs/cut.jpg is truncated");
  std::filesystem::remove(folder + "/dogs/cut.jpg");
  CHECK(!std::filesystem::exists(result("out")));
  run({"--guidance", "2", "--drop-condition", "0"}, "out", 1, "--guidance needs");

  run({"--steps", "1", "--image-size", "4"}, "out", 0, "1/1");
  const std::string saved = contents(result("out/checkpoint.safetensors"));
  run({"--resume", "--guidance", "2"}, "out", 1, "--guidance needs");
  run({"--resume", "--cross-attention"}, "out", 1, "began without --cross-attention");
  run({"--resume", "--linear-attention"}, "out", 1, "began without --linear-attention");
  for (int k = 0; k < 255; ++k) put_file(text(folder, "/", k, "/a.png"), sample_image("L.png"));
  run({}, "out", 1, "has 257 classes, expected at most 256");
  const bool untouched = contents(result("out/checkpoint.safetensors")) == saved;
  CHECK(untouched);
  folder += "/notes";
  run({}, "out", 1, "has no PNG or JPEG files");
}

}  // namespace examples::test::unet_options_test
