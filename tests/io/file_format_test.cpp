#include <string>
#include <utility>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"
#include "weft/io/npy.hpp"

namespace weft::file_format_test {
using namespace test;

TEST_CASE("every loader names a file of another kind for what it is") {
  const FileFolder folder;
  std::vector<std::pair<std::string, std::string>> files{
      {stored_file("zip.pt"), "is a PyTorch zip file"},
      {stored_file("legacy.pt"), "is a Python pickle"},
      {stored_file("plain.npz"), "is a NumPy .npz archive"},
      {stored_file("compressed.npz"), "is a NumPy .npz archive"},
      {stored_file("array.gz"), "is a gzip file"},
      {"version lfs/spec/v1\noid sha256:00\nsize 5\n", "is a Git LFS pointer"},
      {"<!DOCTYPE html><title>404</title>", "is an HTML or XML page"},
      {"\xEF\xBB\xBF\r\n <html></html>", "is an HTML or XML page"},
      {R"({"error": "Invalid credentials"})", "is JSON text"},
      {"Entry not found", "is plain text"},
      {std::string("GGUF\3\0\0\0\1\0\0\0", 12), "is a GGUF file"},
      {"\x89HDF\r\n\x1A\n", "is an HDF5 file"},
      {std::string("\xFF\xFE{\0}\0", 6), "is UTF-16 text"},
      {"", "is empty"}};
  for (const char protocol : std::string("012345")) {
    files.emplace_back(stored_file(std::string("protocol-") + protocol + ".pkl"), "is a Python pickle");
  }
  for (const auto& [bytes, words] : files) {
    INFO(words);
    for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
      const fs::path file = folder.put(name, bytes);
      CHECK(fails_naming(words, [&] { load_safetensors(file); }));
      CHECK(fails_naming(words, [&] { map_safetensors(file); }));
      CHECK(fails_naming(words, [&] { load_safetensors_metadata(file); }));
      CHECK(fails_naming(words, [&] { load_npy(file); }));
    }
  }
  CHECK(fails_naming("Use load_npy", [&] { load_safetensors(folder.put_stored("f4.npy")); }));
  CHECK(fails_naming("Use load_safetensors", [&] { load_npy(folder.put_stored("integers.safetensors")); }));
}

TEST_CASE("a safetensors file loads whatever its header's length or its name looks like") {
  const FileFolder folder;
  for (const int length : {int{'<'}, int{'{'}, 0x0280, 0x010280, 0x717D, 0xFEFF, 0x088B1F}) {
    CHECK(load_safetensors(folder.put("weights.json", safetensors_bytes("{}" + std::string(length - 2, ' '), "")))
              .empty());
  }
}

}  // namespace weft::file_format_test
