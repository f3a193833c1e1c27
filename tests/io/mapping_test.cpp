#include <cstdint>
#include <string>

#include "io/files.hpp"
#include "support/catch.hpp"
#include "weft/ops/creation.hpp"

namespace weft::mapping_test {
using namespace test;

TEST_CASE("mapped tensors take no memory, and writing to one changes nothing else") {
  const FileFolder folder;
  const fs::path file = folder.path / "file";
  save_safetensors(file, {{"a", ones({3})}, {"b", full<bf16>({2}, 2)}, {"empty", ones({0})}});
  const std::string saved = bytes_of(file);
  reset_peak_memory();
  const StateDict first = map_safetensors(file), second = map_safetensors(file);
  CHECK(memory_stats().peak_bytes == memory_stats().live_bytes);
  CHECK(static_cast<char*>(first.at("b").data()) - static_cast<char*>(first.at("a").data()) == 12);
  first.at("a").as<float>().fill_(5);
  CHECK((values(first.at("a").as<float>()) == Values{5, 5, 5} && values(first.at("b").as<bf16>()) == Values{2, 2}));
  CHECK((values(second.at("a").as<float>()) == Values{1, 1, 1} && bytes_of(file) == saved));
}

TEST_CASE("a mapped tensor outlives the others, and a save over its file") {
  const FileFolder folder;
  const fs::path file = folder.path / "file";
  save_safetensors(file, {{"a", ones({3})}, {"b", ones({3})}});
  Tensor<float> kept = map_safetensors(file).at("b").as<float>();
  save_safetensors(file, {{"a", zeros({3})}, {"b", kept}});
  CHECK(values(load_safetensors(file).at("b").as<float>()) == Values{1, 1, 1});
  fs::remove(file);
  CHECK(values(kept) == Values{1, 1, 1});
#ifdef __linux__
  const auto is_mapped = [&] {
    std::string maps;
    std::getline(std::ifstream("/proc/self/maps"), maps, '\0');
    return maps.find(file.string()) != std::string::npos;
  };
  CHECK(is_mapped());
  kept = {};
  CHECK(!is_mapped());
#endif
}

TEST_CASE("a loaded tensor survives its file being rewritten in place") {
  const FileFolder folder;
  save_safetensors(folder.path / "file", {{"a", ones({3})}});
  const StateDict loaded = load_safetensors(folder.path / "file");
  folder.put("file", "");
  CHECK(values(loaded.at("a").as<float>()) == Values{1, 1, 1});
}

TEST_CASE("mapping copies what is misaligned, and checks bools") {
  const FileFolder folder;
  std::string header = R"({"a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]},)"
                       R"("b":{"dtype":"I32","shape":[],"data_offsets":[1,5]}})";
  for (int padding = 0; padding < 4; ++padding, header += ' ') {
    const fs::path file = folder.put("file", safetensors_bytes(header, std::string("\1\1\1\0\0", 5)));
    const Tensor<i32> number = map_safetensors(file).at("b").as<i32>();
    CHECK((reinterpret_cast<std::uintptr_t>(number.data()) % 4 == 0 && number.item() == 257));
  }
  CHECK(fails_naming("neither 0 nor 1",
                     [&] { map_safetensors(folder.put("file", safetensors_bytes(header, "xxxxx"))); }));
}

}  // namespace weft::mapping_test
