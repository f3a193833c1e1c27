#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/io/file_format.hpp"
#include "weft/io/json.hpp"
#include "weft/io/mapping.hpp"
#include "weft/io/safetensors/format.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace weft::detail {

enum class Reading : bool { copied, mapped };

/// Opens a file and checks its whole header, so that the tensors are known to fit the file before any is allocated.
template <class Notes = Metadata>
class SafetensorsReader {
 public:
  SafetensorsReader(std::string_view op, const FileName& path) : file_(op, path) {
    const std::string header = read_header();
    const std::string context = concat({"'", path.text, "' has a damaged header"});
    JsonReader<Lazy> json(op, context, header);
    bool has_metadata = false;
    json.object([&](const std::string& name) {
      if (name != metadata_key) return read_entry(json, name);
      if (std::exchange(has_metadata, true)) file_.reject({"names '", name, "' twice."});
      if (json.null()) return;
      json.object([&](const std::string& key) { add_entry(file_, metadata, key, json.string()); });
    });
    json.end();
    check_tiling();
  }

  template <class Dict>
  Dict tensors(Reading reading = Reading::copied) const {
    Dict result;
    add_tensors(result, reading, [](const std::string& /*name*/) { return true; });
    return result;
  }

  template <class Dict>
  void add_tensors(Dict& result, Reading reading, FunctionRef<bool(const std::string&)> is_wanted) const {
    Ref<Mapping<Lazy>> mapping;
    for (const auto& [span, entry] : entries_) {
      if (!is_wanted(entry.name)) continue;
      const std::string name = concat({"'", entry.name, "'"});
      const bool maps = reading == Reading::mapped && Mapping<Lazy>::can_hold(entry.elements);
      if (maps && !mapping) mapping = Ref(new Mapping<Lazy>(file_));
      result.emplace(entry.name,
                     AnyTensor(maps ? mapping->tensor(file_, name, entry.elements) : entry.elements.read(file_, name)));
    }
  }

  /// Fills `to`, which is contiguous, from position `first` of the vector `name`, which must have `size` elements.
  void read_part(const std::string& name, Index size, Index first, const Body& to) const {
    for (const auto& [span, entry] : entries_) {
      const StoredElements<Lazy>& stored = entry.elements;
      if (entry.name != name || stored.shape != Shape{size}) continue;
      if (stored.type.dtype != to.dtype || stored.type.coding != Coding::same) break;
      return file_.read(to.data(), stored.start + first * size_of(to.dtype), byte_count(to.dtype, to.shape));
    }
    file_.reject({"lacks '", name, "', expected a vector of ", size, " ", to.dtype, "."});
  }

  /// The names of the tensors are the keys.
  Notes names;
  Notes metadata;

 private:
  using Lazy = Once<Notes>;

  struct Entry {
    std::string name;
    StoredElements<Lazy> elements;
  };

  std::string read_header() {
    check_format<Lazy>(file_, FileFormat::safetensors, "a safetensors file");
    std::uint64_t length = 0;
    if (file_.size() < 8) file_.reject({"is truncated: it has ", file_.size(), " bytes, expected at least 8."});
    file_.read(&length, 0, sizeof length);
    if (length > max_header_bytes) {
      file_.reject({"is not a safetensors file: its header would have ", length, " bytes, expected at most ",
                    max_header_bytes, "."});
    }
    data_start_ = 8 + static_cast<Index>(length);
    if (data_start_ > file_.size()) {
      file_.reject({"is truncated, or not a safetensors file: it has ", file_.size(),
                    " bytes, expected a header that ends at ", data_start_, "."});
    }
    return file_.text(8, data_start_ - 8);
  }

  StoredType type_named(const std::string& code, const std::string& name) const {
    for (const StoredType& type : safetensors_types) {
      if (code == type.code) return type;
    }
    file_.reject({"stores '", name, "' as ", code,
                  ", expected F32, F64, BF16, F16, F8_E4M3, F8_E5M2, BOOL, or one of I8 to I64 and U8 to U64."});
  }

  Shape read_numbers(JsonReader<Lazy>& json, const std::string& name) const {
    Shape numbers;
    json.array([&] {
      if (numbers.rank() == max_rank) file_.reject({"gives '", name, "' more than ", max_rank, " axes or offsets."});
      numbers.push_back(json.whole_number());
    });
    return numbers;
  }

  void read_entry(JsonReader<Lazy>& json, const std::string& name) {
    add_entry(file_, names, name, {});
    StoredElements<Lazy> stored = {};
    Shape offsets;
    bool has_dtype = false, has_shape = false, has_offsets = false;
    json.object([&](const std::string& key) {
      if (key == "dtype" && !std::exchange(has_dtype, true)) {
        stored.type = type_named(json.string(), name);
      } else if (key == "shape" && !std::exchange(has_shape, true)) {
        stored.shape = read_numbers(json, name);
      } else if (key == "data_offsets" && !std::exchange(has_offsets, true)) {
        offsets = read_numbers(json, name);
      } else {
        json.reject("'dtype', 'shape' and 'data_offsets', once each,");
      }
    });
    if (!has_dtype || !has_shape || offsets.rank() != 2) json.reject("a 'dtype', a 'shape' and two 'data_offsets'");
    check_stored_shape(file_, concat({"'", name, "'"}), stored.shape);
    if (offsets[1] - offsets[0] != stored.bytes()) {
      file_.reject({"gives '", name, "' the bytes ", offsets, ", expected ", stored.bytes(), " of them for shape ",
                    stored.shape, "."});
    }
    stored.start = data_start_ + smaller(offsets[0], file_.size());  // check_tiling refuses any that starts later
    entries_.emplace(std::pair(offsets[0], offsets[1]), Entry{name, stored});
  }

  void check_tiling() const {
    Index end = 0;
    for (const auto& [span, entry] : entries_) {
      if (span.first != end) {
        file_.reject(
            {"starts '", entry.name, "' at byte ", span.first, ", expected ", end, ": no gap and no overlap."});
      }
      end = span.second;
    }
    file_.check_data_size(data_start_, end);
  }

  InputFile file_;
  Index data_start_ = 0;
  /// By first and last byte.
  std::multimap<std::pair<Index, Index>, Entry> entries_;
};

}  // namespace weft::detail
