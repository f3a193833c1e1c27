#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/harness.hpp"
#include "fuzz/same_tensors.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/ops/creation.hpp"

namespace fuzz::safetensors_index {

/// The path of an index. The shards in its folder hold ones, and one outside it holds zeros.
std::string make_folder() {
  const std::string inside = scratch_folder() + "/model";
  std::filesystem::create_directories(inside + "/d");
  weft::save_safetensors(inside + "/1", {{"a", weft::ones({})}, {"b", weft::ones({})}});
  weft::save_safetensors(inside + "/d/2", {{"b", weft::ones({})}, {"c", weft::ones({})}});
  weft::save_safetensors(scratch_folder() + "/1", {{"a", weft::zeros({})}, {"b", weft::zeros({})}});
  return inside + "/model.safetensors.index.json";
}

std::vector<std::string> seeds() {
  return {R"({"metadata":{"total_size":12,"k":"\u00e9"},"weight_map":{"a":"1","b":"./1","c":"d/2"}})",
          "\xEF\xBB\xBF"
          R"({"weight_map": {"a": "1", "b": "1"}, "x": [-0.5e+3, {"k": [null, true]}], "metadata": null})",
          R"({"weight_map":{"a":"../1","b":"d/../../1"}})"};
}

void check(std::string_view bytes) {
  static const std::string index = make_folder();
  write_file(index, bytes);
  weft::StateDict copied;
  if (!accepts<weft::Error>([&] { copied = weft::load_safetensors(index); })) return;
  require(same_tensors(copied, weft::map_safetensors(index)), "mapping gives what loading does");
  weft::load_safetensors_metadata(index);
  if (weft::detail::names_an_index("fuzz", index)) {
    for (const auto& entry : copied) require(entry.second.as<float>().item() == 1, "no shard is outside the folder");
  }
}

const Target target(seeds, check);

}  // namespace fuzz::safetensors_index
