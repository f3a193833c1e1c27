#include "common/image_file.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "examples/program.hpp"
#include "examples/sample_images.hpp"
#include "support/catch.hpp"

namespace examples::test::image_file_test {

void check_near(const Image& image, const weft::AnyTensor& expected, int levels) {
  REQUIRE(expected.shape() == weft::Shape{3, image.height, image.width});
  const auto pixels = expected.as<weft::u8>().to_vector();
  int largest = 0;
  for (std::size_t k = 0; k < pixels.size(); ++k) largest = std::max(largest, std::abs(image.pixels.at(k) - pixels[k]));
  CHECK(largest <= levels);
}

std::string complaint_about(const std::string& path) try {
  read_image(path);
  return "none";
} catch (const std::exception& error) {
  return error.what();
}

TEST_CASE("PNG and JPEG files of every kind and orientation read as Pillow shows them", "[images]") {
  const Scratch scratch;
  const weft::StateDict shown = weft::sub_dict(image_values(), "pixels");
  REQUIRE(shown.size() == 21);
  for (const auto& [name, pixels] : shown) {
    INFO(name);
    // JPEG decoders may round differently. The name says nothing, and some cameras append data of their own.
    check_near(read_image(put_file(scratch / "image", sample_image(name) + "trailer")), pixels,
               name.ends_with(".jpg") ? 3 : 1);
  }
}

TEST_CASE("resize_and_crop is torchvision's Resize and CenterCrop", "[images]") {
  const Scratch scratch;
  const Image image = read_image(put_file(scratch / "noise.png", sample_image("noise.png")));
  for (const auto& [shorter, side] : {std::pair(6, 6), std::pair(9, 4), std::pair(24, 20)}) {
    check_near(resize_and_crop(image, shorter, side), image_values().at(text("resized.", shorter, ".", side)), 1);
  }
  CHECK(resize_and_crop({1, 1, {7, 8, 9}}, 4, 2).pixels ==
        std::vector<std::uint8_t>{7, 7, 7, 7, 8, 8, 8, 8, 9, 9, 9, 9});
  CHECK_THROWS(resize_and_crop(image, 4, 5));
  CHECK_THROWS(resize_and_crop({}, 4, 4));
}

TEST_CASE("an image file that is cut short, damaged or too large gets a message with its name", "[images]") {
  const Scratch scratch;
  const std::string path = scratch / "image.png";
  const auto refused = [&](const std::string& bytes, const std::string& words) {
    const std::string complaint = complaint_about(put_file(path, bytes));
    INFO(bytes.size() << " bytes: " << complaint);
    CHECK(complaint.starts_with(path + words));
  };
  CHECK(complaint_about(path).starts_with("cannot read " + path));
  refused("", " is empty");
  refused("<html>Not found</html>", " is neither a PNG nor a JPEG");
  for (const char* name : {"turned.png", "turned6.jpg", "progressive.jpg"}) {
    const std::string whole = sample_image(name);
    for (std::size_t size = 8; size < whole.size(); size += 3) refused(whole.substr(0, size), " is truncated");
  }

  std::string png = sample_image("RGB.png"), jpeg = sample_image("RGB.jpg");
  png[png.size() - 30] ^= 1;
  refused(png, " is damaged");
  const std::size_t frame = jpeg.find("\xff\xc0");
  refused(std::string(jpeg).replace(frame + 5, 4, "\x4e\x20\x4e\x20"), " has 20000 x 20000 pixels");
  jpeg[frame + 4] = 12;  // bits to a sample
  refused(jpeg, " is damaged, or of a kind that cannot be read");
}

}  // namespace examples::test::image_file_test
