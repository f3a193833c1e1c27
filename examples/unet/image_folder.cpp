#include "unet/image_folder.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <vector>

#include "common/image_file.hpp"
#include "common/messages.hpp"

namespace examples::unet {
namespace {

namespace fs = std::filesystem;

struct Listing {
  /// By the name of their subfolder, which is empty for those that have none.
  std::map<std::string, std::vector<fs::path>> images;
  std::vector<fs::path> other_files;
};

bool is_named_as_image(const fs::path& path) {
  std::string ending = path.extension();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending == ".png" || ending == ".jpg" || ending == ".jpeg" || ending == ".jpe" || ending == ".jfif";
}

/// What file managers and archivers leave behind, and this program's own results.
bool is_litter(const fs::path& path) {
  const std::string name = path.filename();
  if (name == "samples.png" || name == "loss.png") {
    const fs::path beside = path.parent_path();
    return fs::exists(beside / "checkpoint.safetensors") || fs::exists(beside / "checkpoint.previous.safetensors");
  }
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

void list_files(const fs::path& folder, const std::string& subfolder, Listing& listing) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail("cannot read the folder ", folder, ": ", error.message(), ".");
  for (const fs::directory_entry& entry : entries) {
    if (is_litter(entry)) continue;
    // Only a class may be a link to a folder, so that the search ends.
    if (entry.is_directory(error) && (subfolder.empty() || !entry.is_symlink())) {
      list_files(entry, subfolder.empty() ? entry.path().filename().string() : subfolder, listing);
    } else {
      (is_named_as_image(entry) ? listing.images[subfolder] : listing.other_files).push_back(entry);
    }
  }
}

std::string describe(const fs::path& folder, const Listing& listing, int side) {
  constexpr int most_named = 20;
  std::string classes;
  for (int label = 0; const auto& [name, paths] : listing.images) {
    if (label < most_named) classes += text(label == 0 ? "" : ", ", name.empty() ? "no subfolder" : name);
    if (label++ == most_named) classes += text(" and ", listing.images.size() - most_named, " more");
  }
  std::string words = text("colour images of ", side, " x ", side, " from ", folder, " (classes: ", classes, ")");
  if (listing.other_files.empty()) return words;
  return text(words, ", leaving out ", listing.other_files.size(), " not named as PNG or JPEG, such as ",
              *std::min_element(listing.other_files.begin(), listing.other_files.end()));
}

void append(Split& split, const Image& image, int label) {
  split.images.bytes.insert(split.images.bytes.end(), image.pixels.begin(), image.pixels.end());
  split.labels.bytes.push_back(static_cast<std::uint8_t>(label));
  split.images.sizes[0] = ++split.labels.sizes[0];
}

}  // namespace

Data load_image_folder(const fs::path& folder, int side) {
  Listing listing;
  list_files(folder, "", listing);
  const std::int64_t classes = std::ssize(listing.images), image_bytes = 3 * side * side;
  std::int64_t count = 0;
  for (const auto& [name, paths] : listing.images) count += std::ssize(paths);
  if (count == 0) {
    fail("the data folder ", folder, " has no PNG or JPEG files, and neither train-images-idx3-ubyte.gz nor ",
         "train-images-idx3-ubyte.");
  }
  if (classes > most_folder_classes) {
    fail("the data folder ", folder, " has ", classes, " classes, expected at most ", most_folder_classes, ".");
  }
  if (count * image_bytes > most_folder_bytes) {
    fail("the data folder ", folder, " has ", count, " images, expected at most ", most_folder_bytes / image_bytes,
         " at --image-size ", side, ".");
  }

  const Split nothing{{{0, 3, side, side}, {}}, {{0}, {}}, static_cast<int>(classes)};
  Data data{describe(folder, listing, side), nothing, nothing};
  data.train.images.bytes.reserve(count * image_bytes);
  for (int label = 0; auto& [name, paths] : listing.images) {
    std::sort(paths.begin(), paths.end());
    for (std::size_t k = 0; k < paths.size(); ++k) {
      append(k % 10 == 9 ? data.test : data.train, resize_and_crop(read_image(paths[k]), side, side), label);
    }
    ++label;
  }
  if (data.test.labels.bytes.empty()) {
    data.test = data.train;
    data.description += ", which are too few to keep any apart for the test";
  }
  return data;
}

}  // namespace examples::unet
