#include "weft/io/safetensors.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/creation.hpp"

namespace weft::safetensors_test {
using namespace test;

struct Folder : FileFolder {
  std::string error_for_bytes(const std::string& bytes) const {
    return error_of([&] { load_safetensors(put("file.safetensors", bytes)); });
  }
  std::string error_for(const std::string& header, const std::string& data = "") const {
    return error_for_bytes(safetensors_bytes(header, data));
  }

  fs::path file = path / "file.safetensors";
};

void check_every_type(const fs::path& file) {
  const StateDict tensors = load_safetensors(file);
  const Values counting{0, 1, 2, 3, 4, 5};
  CHECK(values(tensors.at("float32").as<float>()) == counting);
  CHECK(values(tensors.at("float64").as<double>()) == counting);
  CHECK(values(tensors.at("bfloat16").as<bf16>()) == counting);
  CHECK(values(tensors.at("float16").as<f16>()) == counting);
  CHECK(values(tensors.at("int64").as<i64>()) == counting);
  CHECK(values(tensors.at("int32").as<i32>()) == counting);
  CHECK(values(tensors.at("uint8").as<u8>()) == counting);
  CHECK(values(tensors.at("bool").as<bool>()) == Values{0, 1, 1, 1, 1, 1});
  CHECK((tensors.at("bool").shape() == Shape{2, 3} && tensors.at("empty").shape() == Shape{0, 3}));
  CHECK((tensors.at("scalar").rank() == 0 && tensors.at("scalar").as<float>().item() == 7));
  CHECK(tensors.contains("é\"\\\n😀"));
  CHECK(load_safetensors_metadata(file) == Metadata{{"note", "é\"\\\n😀"}});
}

TEST_CASE("a file from the safetensors package loads, and survives being saved again") {
  const Folder folder;
  const char* const original = WEFT_TEST_DATA "/every_type.safetensors";
  check_every_type(original);
  save_safetensors(folder.file, load_safetensors(original), load_safetensors_metadata(original));
  check_every_type(folder.file);
}

TEST_CASE("integer types that weft lacks load exactly, copied or mapped") {
  const Folder folder;
  const fs::path file = folder.put_stored("integers.safetensors");
  for (const StateDict& tensors : {load_safetensors(file), map_safetensors(file)}) {
    CHECK(tensors.at("int8").as<i32>().to_vector() == std::vector<i32>{-128, 1, 127});
    CHECK(tensors.at("int16").as<i32>().to_vector() == std::vector<i32>{-32768, 1, 32767});
    CHECK(tensors.at("uint16").as<i32>().to_vector() == std::vector<i32>{0, 1, 65535});
    CHECK(tensors.at("uint32").as<i64>().to_vector() == std::vector<i64>{0, 1, 4294967295});
    CHECK(tensors.at("uint64").as<i64>().to_vector() == std::vector<i64>{0, 1, INT64_MAX});
  }
}

TEST_CASE("tensors of any layout are stored in row-major order") {
  const Folder folder;
  float columns[] = {1, 2, 3, 4};
  save_safetensors(folder.file, {{"last", from_blob<channels_last>(columns, {1, 2, 2})},
                                 {"repeated", from_blob(columns, {2, 2}, {0, 2})}});
  CHECK(values(load_safetensors(folder.file).at("last").as<float>()) == Values{1, 3, 2, 4});
  CHECK(values(load_safetensors(folder.file).at("repeated").as<float>()) == Values{1, 3, 1, 3});
}

std::string entry(const std::string& name, const std::string& type, const std::string& shape,
                  const std::string& bytes) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + bytes + "]}";
}

TEST_CASE("headers may be unpadded, unordered, escaped or empty") {
  const Folder folder;
  CHECK(folder.error_for("{}") == "no error");
  CHECK(folder.error_for(R"( { "__metadata__" : null } )") == "no error");
  const std::string header = "{" + entry(R"(\u00e9\ud83d\uDE00\/)", "I32", "1", "1,5") + "," +
                             entry("b", "U8", "", "0,1") + "," + entry("c", "F64", "0", "1,1") + "}";
  REQUIRE(folder.error_for(header, std::string("\7\1\1\0\0", 5)) == "no error");
  CHECK(load_safetensors(folder.file).at("é😀/").as<i32>().item() == 257);
}

TEST_CASE("a damaged or foreign file gets an error that says what is wrong") {
  const Folder folder;
  const auto refuses = [&](const char* words, const std::string& members, const std::string& data = "") {
    const std::string error = folder.error_for("{" + members + "}", data);
    INFO(error);
    CHECK((error.find(words) != std::string::npos && error.find("file.safetensors") != std::string::npos));
  };
  const std::string one = entry("a", "U8", "1", "0,1");
  refuses("truncated", entry("a", "U8", "1000000000000", "0,1000000000000"));
  refuses("too long", one, "xx");
  refuses("twice", one + "," + one, "x");
  refuses("overlap", one + "," + entry("b", "U8", "1", "0,1"), "x");
  refuses("gap", entry("a", "U8", "1", "1,2"), "xx");
  refuses("expected 4 of them", entry("a", "F32", "1", "0,1"), "x");
  refuses("overflow", entry("a", "U8", "4294967296,4294967296", "0,0"));
  refuses("below 2^63", entry("a", "U8", "99999999999999999999", "0,0"));
  refuses("more than 12", entry("a", "U8", "1,1,1,1,1,1,1,1,1,1,1,1,1", "0,1"), "x");
  refuses("as C64", entry("a", "C64", "0", "0,0"));
  refuses("uint64 18446744073709551615 in 'a'", entry("a", "U64", "", "0,8"), std::string(8, '\xFF'));
  refuses("gap", entry("a", "U8", "0", "9223372036854775807,9223372036854775807"));
  refuses("neither 0 nor 1", entry("a", "BOOL", "1", "0,1"), "x");
  for (const char* number : {"-1", "1.0", "1e0", "01", "1,"}) refuses("number", entry("a", "U8", number, "0,1"), "x");
  refuses("two 'data_offsets'", entry("a", "U8", "0", "0"));
  refuses("a string", R"("__metadata__":{"steps":5})");
  refuses("a string", one + ",", "x");
  refuses("surrogates", entry(R"(\ud83d)", "U8", "0", "0,0"));
  refuses("UTF-8", entry("\xC0\x80", "U8", "0", "0,0"));
  CHECK(folder.error_for_bytes("PK\3\4 a zip file").find("not a safetensors file") != std::string::npos);
  CHECK(folder.error_for_bytes("version lfs/spec/v1\nsize 5\n").find("a Git LFS pointer") != std::string::npos);
  CHECK(fails_naming("No such file", [&] { load_safetensors(folder.path / "absent"); }));
  CHECK(fails_naming("not a regular file", [&] { load_safetensors(folder.path); }));
}

TEST_CASE("a file cut at any byte is called truncated") {
  const Folder folder;
  save_safetensors(folder.file, {{"a", ones({3})}});
  for (auto size = fs::file_size(folder.file); size-- > 0;) {
    fs::resize_file(folder.file, size);
    CHECK(fails_naming("truncated", [&] { load_safetensors(folder.file); }));
  }
}

TEST_CASE("a save that fails or is killed halfway leaves the old file whole") {
  const Folder folder;
  save_safetensors(folder.file, {{"old", ones({3})}});
  CHECK(fails_naming("UTF-8", [&] { save_safetensors(folder.file, {{"\xFF", ones({3})}}); }));
  CHECK(fails_naming("reserves", [&] { save_safetensors(folder.file, {{"__metadata__", ones({3})}}); }));
  CHECK(fails_naming("No such file", [&] { save_safetensors(folder.path / "absent" / "file", {{"a", ones({3})}}); }));

  const auto save_in_child = [&](void (*at_limit)(int)) {
    return with_small_disk(at_limit, [&] { save_safetensors(folder.file, {{"new", ones({1000})}}); });
  };
  CHECK((save_in_child(SIG_IGN) == 0 && folder.files() == 1));
  CHECK(WTERMSIG(save_in_child([](int) { std::raise(SIGKILL); })) == SIGKILL);
  CHECK(values(load_safetensors(folder.file).at("old").as<float>()) == Values{1, 1, 1});
}

TEST_CASE("overwriting keeps a file's permissions and a link to it") {
  const Folder folder;
  save_safetensors(folder.file, {{"old", ones({3})}});
  fs::permissions(folder.file, fs::perms{0640});
  fs::create_symlink(folder.file, folder.path / "link");
  save_safetensors(folder.path / "link", {{"new", ones({3})}});
  CHECK((load_safetensors(folder.file).contains("new") && fs::is_symlink(folder.path / "link")));
  CHECK(fs::status(folder.file).permissions() == fs::perms{0640});
}

}  // namespace weft::safetensors_test
