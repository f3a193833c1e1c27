// tests/data/format1/unet holds a tiny data set, and the checkpoint of `--steps 2 --seed 5` on it in format 1. Its 15
// MB of weights and moments are left out: each is an empty tensor whose other axes are its shape.

#include <zlib.h>

#include <fstream>
#include <string>
#include <weft/weft.hpp>

#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::test::unet_checkpoint_test {

const std::string folder = WEFT_TEST_DATA "/format1/unet";

weft::StateDict load_outline(const Scratch& scratch) {
  std::string bytes(1 << 20, '\0');
  gzFile file = gzopen((folder + "/outline.safetensors.gz").c_str(), "rb");
  const int size = gzread(file, bytes.data(), bytes.size());
  gzclose(file);
  REQUIRE(size > 0);
  std::ofstream(scratch / "outline.safetensors", std::ios::binary).write(bytes.data(), size);
  return weft::load_safetensors(scratch / "outline.safetensors");
}

TEST_CASE("a checkpoint of format 1 resumes, with the losses that its run had without a break", "[unet]") {
  const Scratch scratch;
  const std::string out = scratch / "out", checkpoint = out + "/checkpoint.safetensors";
  REQUIRE(run_example("unet", {"--steps", "2", "--seed", "5", "--data", folder, "--out", out}).status == 0);
  const weft::StateDict today = weft::load_safetensors(checkpoint);

  weft::StateDict stored = load_outline(scratch);
  for (auto& [name, tensor] : stored) {
    if (tensor.numel() > 0) continue;
    INFO(name);
    REQUIRE((today.contains(name) && today.at(name).shape() == tensor.shape().erased(0)));
    tensor = today.at(name);
  }
  weft::save_safetensors(checkpoint, stored);

  const Outcome resumed = run_example("unet", {"--steps", "4", "--resume", "--data", folder, "--out", out});
  INFO(resumed.output);
  REQUIRE(resumed.status == 0);
  const auto losses = weft::load_safetensors(checkpoint).at("run.losses").as<float>();
  CHECK(weft::allclose(losses, weft::tensor({1.1200756, 1.0805153, 1.0602915, 0.9238265}), 1e-4));
}

}  // namespace examples::test::unet_checkpoint_test
