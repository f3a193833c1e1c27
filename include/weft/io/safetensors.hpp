#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/core/float8_format.hpp"
#include "weft/io/file.hpp"
#include "weft/io/json.hpp"
#include "weft/nn/load_state_dict.hpp"

// A safetensors file is a 64-bit length, that many bytes of JSON, and the tensors' elements in row-major order.
namespace weft {

/// Text that is stored beside the tensors.
using Metadata = std::map<std::string, std::string>;

namespace detail {

inline constexpr Index max_header_bytes = 100'000'000;
inline constexpr std::string_view metadata_key = "__metadata__";
/// By DType.
inline constexpr std::string_view safetensors_dtypes[] = {"F32", "F64", "BF16", "F16", "I64", "I32", "U8", "BOOL"};

/// Float8 is no element type, so it is read as bf16, which holds each of its values exactly.
using WidenFloat8 = float (*)(std::uint32_t code);

inline WidenFloat8 float8_named(std::string_view code) {
  if (code == "F8_E4M3") return [](std::uint32_t bits) { return E4M3Format::widen<float>(bits); };
  if (code == "F8_E5M2") return [](std::uint32_t bits) { return E5M2Format::widen<float>(bits); };
  return nullptr;
}

[[gnu::noinline]] inline Ref<Body> widened_float8(const Body& codes, WidenFloat8 widen) {
  bf16 table[256];
  for (std::uint32_t code = 0; code < 256; ++code) table[code] = bf16(widen(code));
  Ref<Body> result = allocate(DType::bf16, codes.shape, LayoutKind::contiguous);
  auto* const values = reinterpret_cast<bf16*>(result->data());
  for (Index at = 0, size = codes.shape.numel(); at < size; ++at) values[at] = table[static_cast<u8>(codes.data()[at])];
  return result;
}

inline Index byte_count(DType dtype, const Shape& shape) { return shape.numel() * size_of(dtype); }

inline std::string storable(std::string_view text) {
  if (!is_utf8(text)) fail("save_safetensors", {"got the text '", text, "', expected UTF-8."});
  return json_string(text);
}

/// Widest elements first, so that every tensor is aligned in the file.
template <class Dict, class F>
void in_file_order(const Dict& tensors, const F& f) {
  for (int width = 8; width > 0; width /= 2) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) == width) f(name, tensor);
    }
  }
}

template <class Dict, class Notes>
std::string safetensors_header(const Dict& tensors, const Notes& metadata) {
  std::string header = "{";
  const auto add = [&](std::initializer_list<Piece> member) {
    if (header.back() != '{') header += ',';
    header += concat(member);
  };
  if (!metadata.empty()) {
    add({json_string(metadata_key), ":{"});
    for (const auto& [key, value] : metadata) add({storable(key), ":", storable(value)});
    header += '}';
  }
  Index offset = 0;
  in_file_order(tensors, [&](const std::string& name, const AnyTensor& tensor) {
    if (name == metadata_key) fail("save_safetensors", {"a tensor is named '", name, "', which the format reserves."});
    check_has_values("save_safetensors", body(tensor), concat({"'", name, "'"}));
    const Index begin = std::exchange(offset, offset + byte_count(tensor.dtype(), tensor.shape()));
    add({storable(name), R"(:{"dtype":")", safetensors_dtypes[static_cast<int>(tensor.dtype())], R"(","shape":)",
         tensor.shape(), R"(,"data_offsets":[)", begin, ",", offset, "]}"});
  });
  header += '}';
  header.append((8 - header.size() % 8) % 8, ' ');
  return header;
}

template <class Dict, class Notes>
[[gnu::noinline]] void write_safetensors(const FileName& path, const Dict& tensors, const Notes& metadata) {
  static_assert(std::endian::native == std::endian::little || never<Dict>, "weft: files need a little-endian machine.");
  const std::string header = safetensors_header(tensors, metadata);
  const auto length = static_cast<Index>(header.size());
  if (length > max_header_bytes) {
    fail("save_safetensors",
         {"the names and metadata take ", length, " bytes, expected at most ", max_header_bytes, "."});
  }
  ReplacementFile file("save_safetensors", path);
  file.write(&length, sizeof length);
  file.write(header.data(), length);
  in_file_order(tensors, [&](const std::string& /*name*/, const AnyTensor& tensor) {
    const Ref<Body> rows = rows_on_host(body(tensor));
    file.write(rows->data(), byte_count(rows->dtype, rows->shape));
  });
  file.commit();
}

/// Opens a file and checks its whole header, so that the tensors are known to fit the file before any is allocated.
template <class Notes = Metadata>
class SafetensorsReader {
 public:
  SafetensorsReader(std::string_view op, const FileName& path) : file_(op, path) {
    const std::string header = read_header();
    const std::string context = concat({"'", path.text, "' has a damaged header"});
    JsonReader json(op, context, header);
    bool has_metadata = false;
    json.object([&](const std::string& name) {
      if (name != metadata_key) return read_entry(json, name);
      if (std::exchange(has_metadata, true)) reject_repeat(name);
      if (json.null()) return;
      json.object([&](const std::string& key) {
        if (!metadata.emplace(key, json.string()).second) reject_repeat(key);
      });
    });
    json.end();
    check_tiling();
  }

  template <class Dict>
  Dict tensors() const {
    Dict result;
    for (const auto& [span, entry] : entries_) {
      const Ref<Body> tensor = allocate(entry.dtype, entry.shape, LayoutKind::contiguous);
      const Index bytes = span.second - span.first;
      file_.read(tensor->data(), data_start_ + span.first, bytes);
      for (Index at = 0; entry.dtype == DType::boolean && at < bytes; ++at) {
        if (tensor->data()[at] > std::byte{1})
          file_.reject({"has a bool in '", entry.name, "' that is neither 0 nor 1."});
      }
      result.emplace(entry.name, AnyTensor(entry.widen ? widened_float8(*tensor, entry.widen) : tensor));
    }
    return result;
  }

  /// Fills `to`, which is contiguous, from position `first` of the vector `name`, which must have `size` elements.
  void read_part(const std::string& name, Index size, Index first, const Body& to) const {
    for (const auto& [span, entry] : entries_) {
      if (entry.name != name || entry.dtype != to.dtype || entry.shape != Shape{size}) continue;
      const Index start = data_start_ + span.first + first * size_of(to.dtype);
      return file_.read(to.data(), start, byte_count(to.dtype, to.shape));
    }
    file_.reject({"lacks '", name, "', expected a vector of ", size, " ", to.dtype, "."});
  }

  Notes metadata;

 private:
  struct Entry {
    std::string name;
    DType dtype;
    Shape shape;
    /// Set if the bytes are float8 codes.
    WidenFloat8 widen = nullptr;
  };

  [[noreturn]] void reject_repeat(std::string_view key) const { file_.reject({"names '", key, "' twice."}); }

  std::string read_header() {
    std::uint64_t length = 0;
    if (file_.size() < 8) file_.reject({"is truncated: it has ", file_.size(), " bytes, expected at least 8."});
    file_.read(&length, 0, sizeof length);
    if (length > max_header_bytes) {
      if (std::string_view(reinterpret_cast<const char*>(&length), sizeof length) == "version ") {
        file_.reject({"is a Git LFS pointer, not the weights.\nRun `git lfs pull` in its repository."});
      }
      file_.reject({"is not a safetensors file: its header would have ", length, " bytes, expected at most ",
                    max_header_bytes, "."});
    }
    data_start_ = 8 + static_cast<Index>(length);
    if (data_start_ > file_.size()) {
      file_.reject({"is truncated, or not a safetensors file: it has ", file_.size(),
                    " bytes, expected a header that ends at ", data_start_, "."});
    }
    std::string header(length, ' ');
    file_.read(header.data(), 8, data_start_ - 8);
    return header;
  }

  DType dtype_named(const std::string& code, const std::string& name) const {
    for (int k = 0; k <= static_cast<int>(DType::boolean); ++k) {
      if (code == safetensors_dtypes[k]) return static_cast<DType>(k);
    }
    file_.reject(
        {"stores '", name, "' as ", code, ", expected F32, F64, BF16, F16, F8_E4M3, F8_E5M2, I64, I32, U8 or BOOL."});
  }

  Shape read_numbers(JsonReader& json, const std::string& name) const {
    Shape numbers;
    json.array([&] {
      if (numbers.rank() == max_rank) file_.reject({"gives '", name, "' more than ", max_rank, " axes or offsets."});
      numbers.push_back(json.whole_number());
    });
    return numbers;
  }

  void read_entry(JsonReader& json, const std::string& name) {
    if (!names_.emplace(name, std::string()).second) reject_repeat(name);
    Entry entry{name, {}, {}};
    Shape offsets;
    bool has_dtype = false, has_shape = false, has_offsets = false;
    json.object([&](const std::string& key) {
      if (key == "dtype" && !std::exchange(has_dtype, true)) {
        const std::string code = json.string();
        entry.widen = float8_named(code);
        entry.dtype = entry.widen ? DType::u8 : dtype_named(code, name);
      } else if (key == "shape" && !std::exchange(has_shape, true)) {
        entry.shape = read_numbers(json, name);
      } else if (key == "data_offsets" && !std::exchange(has_offsets, true)) {
        offsets = read_numbers(json, name);
      } else {
        json.reject("'dtype', 'shape' and 'data_offsets', once each,");
      }
    });
    if (!has_dtype || !has_shape || offsets.rank() != 2) json.reject("a 'dtype', a 'shape' and two 'data_offsets'");
    Index bound = sizeof(double);
    for (const Index size : entry.shape) {
      if (__builtin_mul_overflow(bound, larger(size, 1), &bound)) {
        file_.reject({"gives '", name, "' the shape ", entry.shape, ", whose size would overflow."});
      }
    }
    if (offsets[1] - offsets[0] != byte_count(entry.dtype, entry.shape)) {
      file_.reject({"gives '", name, "' the bytes ", offsets, ", expected ", byte_count(entry.dtype, entry.shape),
                    " of them for shape ", entry.shape, "."});
    }
    entries_.emplace(std::pair(offsets[0], offsets[1]), std::move(entry));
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
    const Index present = file_.size() - data_start_;
    if (present != end) {
      file_.reject({present < end ? "is truncated" : "is too long", ": it has ", present, " bytes of data, expected ",
                    end, "."});
    }
  }

  InputFile file_;
  Index data_start_ = 0;
  Notes names_;
  /// By first and last byte.
  std::multimap<std::pair<Index, Index>, Entry> entries_;
};

}  // namespace detail

/// Stores a module, or any map of names to tensors. Whatever happens, the file at `path` is wholly old or wholly new.
template <class M = StateDict, class Notes = Metadata>
void save_safetensors(const detail::FileName& path, const M& tensors, const Notes& metadata = {}) {
  detail::write_safetensors(path, detail::list_state(tensors), metadata);
}

/// The tensors in a file, each contiguous, and float8 ones as bf16. For a module:
/// `load_state_dict(module, load_safetensors(path))`.
template <class Dict = StateDict>
Dict load_safetensors(const detail::FileName& path) {
  return detail::SafetensorsReader<>("load_safetensors", path).tensors<Dict>();
}

/// The metadata of a file, without reading its tensors.
template <class Notes = Metadata>
Notes load_safetensors_metadata(const detail::FileName& path) {
  return detail::SafetensorsReader<Notes>("load_safetensors_metadata", path).metadata;
}

}  // namespace weft
