#include "common/dataset.hpp"

#include <zlib.h>

#include <algorithm>

#include "common/messages.hpp"
#include "common/shapes.hpp"

namespace examples {
namespace {

namespace fs = std::filesystem;

fs::path find_file(const fs::path& folder, const std::string& name) {
  for (const char* ending : {".gz", ""}) {
    if (fs::exists(folder / (name + ending))) return folder / (name + ending);
  }
  fail("the data folder ", folder, " has neither ", name, ".gz nor ", name, ".");
}

Split read_split(const fs::path& folder, const std::string& name) {
  const fs::path images = find_file(folder, name + "-images-idx3-ubyte");
  const fs::path labels = find_file(folder, name + "-labels-idx1-ubyte");
  Split split{read_idx(images, 3), read_idx(labels, 1)};

  const auto count = split.images.sizes[0], height = split.images.sizes[1], width = split.images.sizes[2];
  if (split.images.bytes.empty()) fail(images, " holds no images.");
  if (height % 4 != 0 || width % 4 != 0) {
    fail(images, " holds images of ", height, " x ", width, ", expected sides that divide by 4.");
  }
  if (split.labels.sizes[0] != count) {
    fail(labels, " holds ", split.labels.sizes[0], " labels, expected one for each of ", count, " images.");
  }
  const int highest = *std::max_element(split.labels.bytes.begin(), split.labels.bytes.end());
  if (highest >= class_count) fail(labels, " holds the label ", highest, ", expected 0 to ", class_count - 1, ".");
  return split;
}

}  // namespace

bool has_idx_files(const fs::path& folder) {
  for (const char* name : {"train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"}) {
    if (fs::exists(folder / text(name, "-ubyte")) || fs::exists(folder / text(name, "-ubyte.gz"))) return true;
  }
  return false;
}

Data load_data(const std::optional<fs::path>& folder, const fs::path& usual) {
  const fs::path source = folder.value_or(usual);
  if (!folder && (!fs::is_directory(usual) || fs::is_empty(usual))) {
    return {text("drawn shapes, because Fashion-MNIST is not in ", source, " (give its folder with --data)"),
            draw_shapes(10'000, 1), draw_shapes(1'000, 2)};
  }
  if (!fs::is_directory(source)) fail("--data: there is no folder ", source, ".");
  Data data{text("images from ", source), read_split(source, "train"), read_split(source, "t10k")};
  const auto &train = data.train.images.sizes, &test = data.test.images.sizes;
  if (train[1] != test[1] || train[2] != test[2]) {
    fail("the test images in ", source, " are ", test[1], " x ", test[2], ", expected ", train[1], " x ", train[2],
         " as for training.");
  }
  return data;
}

std::uint32_t fingerprint(const Split& split) {
  const auto &images = split.images.bytes, &labels = split.labels.bytes;
  return crc32_z(crc32_z(0, images.data(), images.size()), labels.data(), labels.size());
}

}  // namespace examples
