#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>

#include "weft/core/list.hpp"
#include "weft/io/safetensors/index.hpp"
#include "weft/io/safetensors/writer.hpp"

namespace weft::detail {

/// Replacing the index is the one step that changes what loads, so no shard is touched while the index names it. Nor is
/// any other file, which a copy of an index may name. New shards go by spare names until theirs are free.
template <class Dict, class Notes>
class ShardWriter {
 public:
  static constexpr std::string_view op = "save_sharded_safetensors";

  ShardWriter(const FileName& index, const Dict& tensors, Index max_shard_bytes, const Notes& metadata)
      : index_(index.text), folder_(folder_of(index_)), metadata_(metadata) {
    constexpr std::string_view ending = ".safetensors.index.json";
    if (!index_.ends_with(ending)) fail(op, {"'index' is '", index_, "', expected a name that ends in ", ending, "."});
    if (max_shard_bytes < 1) fail(op, {"'max_shard_bytes' is ", max_shard_bytes, ", expected 1 or more."});
    stem_ = index_.substr(folder_.size(), index_.size() - folder_.size() - ending.size());
    if (const std::string whole = folder_ + stem_ + ".safetensors"; exists(whole)) {
      fail(op, {"'", whole, "' exists, and other programs would load it in place of the shards.\n",
                "Remove it, or save under another name."});
    }
    split(tensors, max_shard_bytes);
  }

  void write() {
    const FolderLock lock(folder_);
    if (exists(index_)) old_ = old_shards();
    int spare = 0;
    while (is_in_use(spare)) ++spare;
    write_under(spare);
    for (const auto& entry : old_) {
      // One that is named otherwise may be part of another model too.
      if (is_named_as_shard(entry.first)) ::unlink((folder_ + entry.first).c_str());
    }
    old_.clear();
    if (spare != 0 && !is_in_use(0)) take_usual_names(spare);
  }

 private:
  /// Makes saves into one folder take turns, where the file system can.
  struct FolderLock {
    explicit FolderLock(const std::string& folder) : descriptor(::open((folder + ".").c_str(), O_RDONLY | O_CLOEXEC)) {
      while (descriptor >= 0 && ::flock(descriptor, LOCK_EX) != 0 && errno == EINTR) continue;
    }
    FolderLock(const FolderLock&) = delete;
    FolderLock& operator=(const FolderLock&) = delete;
    ~FolderLock() {
      if (descriptor < 0) return;
      ::flock(descriptor, LOCK_UN);  // closing is not enough if a child was forked meanwhile
      ::close(descriptor);
    }

    int descriptor;
  };

  static bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

  void split(const Dict& tensors, Index max_shard_bytes) {
    Index filled = 0;
    for (const auto& [name, tensor] : tensors) {
      const Index bytes = byte_count(tensor.dtype(), tensor.shape());
      if (shards_.empty() || bytes > max_shard_bytes - filled) {
        shards_.push_back({});
        filled = 0;
      }
      shards_.back().emplace(name, tensor);
      filled += bytes;
      total_bytes_ += bytes;
    }
    if (shards_.size() > max_shards) {
      fail(op, {"'max_shard_bytes' is ", max_shard_bytes, ", which makes ", shards_.size(),
                " shards, expected at most ", max_shards, "."});
    }
  }

  Notes old_shards() const {
    try {
      return ShardIndex<Notes>(op, index_).shards;
    } catch (const Error& error) {
      throw Error(concat({error.what(), "\nTo save in its place, remove it first."}));
    }
  }

  /// "model-00001-of-00003.safetensors", or with a `spare` of 1, "model-00001-of-00003.1.safetensors".
  std::string name_of(std::size_t shard, int spare) const {
    char numbers[64];
    std::snprintf(numbers, sizeof numbers, "-%05zu-of-%05zu", shard + 1, shards_.size());
    return concat({stem_, static_cast<const char*>(numbers), spare == 0 ? "" : concat({".", spare}), ".safetensors"});
  }
  std::string path_of(std::size_t shard, int spare) const { return folder_ + name_of(shard, spare); }

  bool is_named_as_shard(const std::string& name) const {
    return name.starts_with(stem_ + "-") && name.find("-of-", stem_.size()) == stem_.size() + 6;
  }

  bool is_in_use(int spare) const {
    for (std::size_t k = 0; k < shards_.size(); ++k) {
      if (old_.contains(name_of(k, spare)) || exists(path_of(k, spare))) return true;
    }
    return false;
  }

  void remove_shards(std::size_t count, int spare) const {
    for (std::size_t k = 0; k < count; ++k) ::unlink(path_of(k, spare).c_str());
  }

  void write_under(int spare) const {
    const std::string predecessor = old_.empty() ? "" : folder_ + old_.begin()->first;
    std::size_t done = 0;
    try {
      for (; done < shards_.size(); ++done) {
        write_safetensors(op, path_of(done, spare), shards_[done], metadata_, Links::replaced, predecessor);
      }
      write_index(spare);
    } catch (...) {
      remove_shards(done, spare);
      throw;
    }
  }

  /// The save is whole already. Without hard links, or room for another index, it keeps its spare names.
  void take_usual_names(int spare) const {
    for (std::size_t k = 0; k < shards_.size(); ++k) {
      if (::link(path_of(k, spare).c_str(), path_of(k, 0).c_str()) != 0) return remove_shards(k, 0);
    }
    try {
      write_index(0);
    } catch (const Error&) {
      return remove_shards(shards_.size(), 0);
    }
    remove_shards(shards_.size(), spare);
  }

  void write_index(int spare) const {
    std::string text = concat({"{\n  \"metadata\": {\n    \"total_size\": ", total_bytes_});
    std::size_t notes = 1, tensors = 0;
    for (const auto& [key, value] : metadata_) {
      if (key == "total_size") continue;
      text += concat({",\n    ", storable(op, key), ": ", storable(op, value)});
      ++notes;
    }
    text += "\n  },\n  \"weight_map\": {";
    for (std::size_t k = 0; k < shards_.size(); ++k) {
      const std::string shard = storable(op, name_of(k, spare));
      for (const auto& entry : shards_[k]) {
        text += concat({tensors++ == 0 ? "\n    " : ",\n    ", storable(op, entry.first), ": ", shard});
      }
    }
    text += "\n  }\n}\n";
    check_header_size(op, text, tensors, notes);
    // Through a link, it would land in a folder that has other shards.
    ReplacementFile file(op, index_, Links::replaced);
    file.write(text.data(), static_cast<Index>(text.size()));
    file.commit();
  }

  std::string index_, folder_, stem_;
  const Notes& metadata_;
  List<Dict> shards_;
  Index total_bytes_ = 0;
  /// The shards of the index that was there are the keys.
  Notes old_;
};

}  // namespace weft::detail
