#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "weft/io/file.hpp"

// Tells what a file is by how it begins, so that a loader that is given the wrong kind can say what to do.
// These are templates so that only programs that read files compile them.
namespace weft::detail {

enum class FileFormat : std::uint8_t { unknown, safetensors, npy, json, foreign };

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

struct Recognised {
  FileFormat format = FileFormat::unknown;
  const char* name = "";
  const char* advice = "";
};

template <class Lazy = void>
Recognised recognise_binary(std::string_view head) {
  using enum FileFormat;
  const auto has = [&](const char* part) { return head.find(part) != std::string_view::npos; };
  const char* const unpickle =
      "Reading it would run code. If you trust it, load it in Python, and store its tensors with "
      "safetensors.torch.save_file or numpy.save.";
  if (head.starts_with(npy_magic)) return {npy, "a NumPy .npy file", "Use load_npy."};
  if (head.starts_with("PK\3\4")) {
    if (has("/data.pkl") || has("/.format_version")) return {foreign, "a PyTorch zip file with a pickle", unpickle};
    if (has(".npy")) return {foreign, "a NumPy .npz archive", "Unzip it, and use load_npy on each array."};
    return {foreign, "a zip archive", "Unzip it first."};
  }
  if (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && head[2] != 0) {
    return {foreign, "a Python pickle", unpickle};
  }
  // Protocols 0 and 1 have no mark, so these are how a dict, a list, an array and an object begin.
  for (const char* start : {"(dp0\n", "(lp0\n", "}q", "]q", "cnumpy", "ccollections\n", "ccopy_reg\n"}) {
    if (head.starts_with(start)) return {foreign, "a Python pickle", unpickle};
  }
  if (head.starts_with("\x1F\x8B\x08")) return {foreign, "a gzip file", "Unpack it with gunzip first."};
  if (head.starts_with("GGUF")) return {foreign, "a GGUF file", "Get the model as safetensors."};
  if (head.starts_with("\x89HDF")) return {foreign, "an HDF5 file", "Get the model as safetensors."};
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF"))
    return {foreign, "UTF-16 text", "Save it as UTF-8."};
  return {};
}

template <class Lazy = void>
Recognised recognise_text(std::string_view head) {
  using enum FileFormat;
  for (const char letter : head) {
    if (static_cast<unsigned char>(letter) < '\t') return {};
  }
  if (head.starts_with(utf8_mark)) head.remove_prefix(utf8_mark.size());
  const std::size_t first = head.find_first_not_of(" \t\r\n");
  if (head.size() < 4 || first == std::string_view::npos) return {};
  if (head.starts_with("version ") && head.find("lfs") != std::string_view::npos) {
    return {foreign, "a Git LFS pointer", "Run `git lfs pull` in its repository."};
  }
  if (head[first] == '<') {
    return {foreign, "an HTML or XML page",
            "A download probably saved an error or a login page. Read it, and fetch the file itself."};
  }
  if (head[first] == '{') {
    return {json, "JSON text",
            "It may be the error that a download gave: read it. An index of shards goes to load_safetensors, under a "
            "name that ends in .json."};
  }
  if (static_cast<unsigned char>(head[first]) >= 0x80) return {};
  return {foreign, "plain text", "It may be the error that a download gave: read it."};
}

template <class Lazy = void>
Recognised recognise(const InputFile& file) {
  const std::string start = file.text(0, smaller(file.size(), 512));
  const std::string_view head = start;
  // This comes first, as a header's length can look like any other format's mark: 640 begins as a pickle does.
  if (head.size() > 8 && head.substr(4, 4) == std::string_view("\0\0\0\0", 4) &&
      std::string_view("{ \t\r\n").find(head[8]) != std::string_view::npos) {
    return {FileFormat::safetensors, "a safetensors file", "Use load_safetensors."};
  }
  const Recognised binary = recognise_binary<Lazy>(head);
  return binary.format != FileFormat::unknown ? binary : recognise_text<Lazy>(head);
}

/// Throws if `file` is empty, or is known to be something other than `expected`, which is called `name`.
template <class Lazy = void>
void check_format(const InputFile& file, FileFormat expected, std::string_view name) {
  if (file.size() == 0) file.reject({"is empty, not ", name, ".\nIt was truncated or never written: get it again."});
  const Recognised found = recognise<Lazy>(file);
  if (found.format == expected || found.format == FileFormat::unknown) return;
  file.reject({"is ", found.name, ", not ", name, ".\n", found.advice});
}

}  // namespace weft::detail
