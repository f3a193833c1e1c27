#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "weft/io/safetensors/reader.hpp"

// Sharded weights are safetensors files, and an index that says which of them has each tensor:
// {"metadata": {"total_size": 24}, "weight_map": {"bias": "model-00001-of-00002.safetensors", ...}}
namespace weft::detail {

/// As many as their names have digits for.
inline constexpr Index max_shards = 99'999;

/// Whether to read `path` as an index. A safetensors file may have any name.
template <class Lazy = void>
bool names_an_index(std::string_view op, const FileName& path) {
  return path.text.ends_with(".json") && recognise<Lazy>(InputFile(op, path)).format != FileFormat::safetensors;
}

template <class Notes = Metadata>
class ShardIndex {
 public:
  ShardIndex(std::string_view op, const FileName& path) : file_(op, path) {
    check_format<Once<Notes>>(file_, FileFormat::json, "an index of safetensors shards");
    if (file_.size() > max_header_bytes) {
      file_.reject({"has ", file_.size(), " bytes, expected an index of at most ", max_header_bytes, "."});
    }
    const std::string text = file_.text(0, file_.size());
    const std::string context = concat({"'", path.text, "' is a damaged index"});
    JsonReader<Once<Notes>> json(op, context,
                                 std::string_view(text).substr(text.starts_with(utf8_mark) ? utf8_mark.size() : 0));
    Notes keys;
    json.object([&](const std::string& key) {
      add_entry(file_, keys, key, {});
      if (key == "weight_map") return json.object([&](const std::string& name) { add_tensor(name, json.string()); });
      if (key != "metadata") return void(json.any_value());
      if (json.null()) return;
      json.object([&](const std::string& note) { add_entry(file_, metadata, note, json.any_value()); });
    });
    json.end();
    if (!keys.contains("weight_map")) {
      file_.reject(
          {"is JSON text with no 'weight_map', not an index of safetensors shards.\n"
           "It may be a config, or the error that a download gave: read it."});
    }
  }

  template <class Dict>
  Dict tensors(Reading reading) const {
    // Every shard is checked before any is read, and only one is open at a time.
    each_shard([](const std::string& /*shard*/, const SafetensorsReader<Notes>& /*reader*/) {});
    Dict result;
    each_shard([&](const std::string& shard, const SafetensorsReader<Notes>& reader) {
      reader.add_tensors(result, reading, [&](const std::string& name) { return shard_of_.at(name) == shard; });
    });
    // A save replaces the index before it touches a shard that the index names.
    if (file_.was_replaced()) file_.reject({"was replaced while its shards were being read.\nLoad it again."});
    return result;
  }

  /// The names of the shards are the keys.
  Notes shards;
  Notes metadata;

 private:
  void add_tensor(const std::string& name, const std::string& written) {
    const std::string shard = inside_folder(name, written);
    add_entry(file_, shard_of_, name, shard);
    shards.emplace(shard, std::string());
    if (shards.size() > max_shards) file_.reject({"names too many shards, expected at most ", max_shards, "."});
  }

  /// `written` with no "./". Only the name is held to the folder: a link, as in a Hugging Face cache, may lead
  /// anywhere.
  std::string inside_folder(const std::string& name, const std::string& written) const {
    std::string shard;
    bool leaves = written.starts_with('/') || written.find('\0') != std::string::npos;
    for (std::size_t start = 0, end = 0; start < written.size(); start = end + 1) {
      for (end = start; end < written.size() && written[end] != '/';) ++end;
      const std::string_view part = std::string_view(written).substr(start, end - start);
      leaves = leaves || part == "..";
      if (!part.empty() && part != ".") shard.append(shard.empty() ? "" : "/").append(part);
    }
    if (leaves || shard.empty()) {
      file_.reject({"puts '", name, "' in ", json_string(written), ", expected a file inside the index's folder."});
    }
    return shard;
  }

  /// Throws unless the shards have the tensors that the index lists, and no others. One may be in several.
  void each_shard(FunctionRef<void(const std::string&, const SafetensorsReader<Notes>&)> f) const {
    Notes unseen = shard_of_;
    for (const auto& [shard, nothing] : shards) {
      const SafetensorsReader<Notes> reader(file_.op(), folder_of(file_.path()) + shard);
      for (const auto& entry : reader.names) {
        const auto listed = shard_of_.find(entry.first);
        if (listed == shard_of_.end()) reject_mix({"does not list '", entry.first, "', which '", shard, "' has"});
        if (listed->second == shard) unseen.erase(entry.first);
      }
      f(shard, reader);
    }
    for (const auto& [name, shard] : unseen) reject_mix({"puts '", name, "' in '", shard, "', which lacks it"});
  }

  [[noreturn]] void reject_mix(std::initializer_list<Piece> problem) const {
    file_.reject({concat(problem), ".\nThey may be from different saves."});
  }

  InputFile file_;
  Notes shard_of_;
};

}  // namespace weft::detail
