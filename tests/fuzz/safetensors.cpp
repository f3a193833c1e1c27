#include "weft/io/safetensors.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/harness.hpp"
#include "fuzz/same_tensors.hpp"

namespace fuzz::safetensors {

/// A mutation that changes a header's length would seldom mend the number in front. So in an input that starts with
/// '!', the header is what comes before a zero byte, and the number is added here.
std::string with_length(std::string_view bytes) {
  const std::size_t end = bytes.find('\0');
  if (!bytes.starts_with('!') || end == std::string_view::npos) return std::string(bytes);
  const std::uint64_t length = end - 1;
  return std::string(reinterpret_cast<const char*>(&length), 8).append(bytes, 1, length).append(bytes, end + 1);
}

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const auto& type : weft::detail::safetensors_types) {
    files.push_back(weft::detail::concat(
        {R"(!{"__metadata__":{"k":"\u00e9\ud83d\ude00\n"},"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},)",
         R"("b":{"dtype":")", type.code, R"(","shape":[2,1],"data_offsets":[1,)", 1 + 2 * type.bytes, "]}}",
         std::string(1, '\0'), std::string(1 + 2 * type.bytes, '\1')}));
  }
  files.push_back(with_length(files[0]));
  return files;
}

void check(std::string_view bytes) {
  const std::string file = as_file(with_length(bytes));
  weft::StateDict copied, mapped;
  const bool loads = accepts<weft::Error>([&] { copied = weft::load_safetensors(file); });
  const bool maps = accepts<weft::Error>([&] { mapped = weft::map_safetensors(file); });
  require(loads == maps && same_tensors(copied, mapped), "mapping gives what loading does");
  if (!loads) return;
  const weft::Metadata metadata = weft::load_safetensors_metadata(file);
  const std::string again = scratch_folder() + "/again.safetensors";
  weft::save_safetensors(again, copied, metadata);
  require(same_tensors(weft::load_safetensors(again), copied) && weft::load_safetensors_metadata(again) == metadata,
          "a file survives being saved again");
}

const Target target(seeds, check);

}  // namespace fuzz::safetensors
