#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "weft/io/json.hpp"
#include "weft/io/safetensors/format.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace weft::detail {

inline std::string storable(std::string_view op, std::string_view text) {
  if (!is_utf8(text)) fail(op, {"got the text '", text, "', expected UTF-8."});
  return json_string(text);
}

/// Nothing is written that a reader would refuse.
inline void check_header_size(std::string_view op, const std::string& header, std::size_t tensors, std::size_t notes) {
  if (header.size() > max_header_bytes) {
    fail(op, {"the names and metadata take ", header.size(), " bytes, expected at most ", max_header_bytes, "."});
  }
  if (tensors > max_header_entries || notes > max_header_entries) {
    fail(op, {"got ", tensors, " tensors and ", notes, " entries of metadata, expected at most ", max_header_entries,
              " of each."});
  }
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
std::string safetensors_header(std::string_view op, const Dict& tensors, const Notes& metadata) {
  std::string header = "{";
  const auto add = [&](std::initializer_list<Piece> member) {
    if (header.back() != '{') header += ',';
    header += concat(member);
  };
  if (!metadata.empty()) {
    add({json_string(metadata_key), ":{"});
    for (const auto& [key, value] : metadata) add({storable(op, key), ":", storable(op, value)});
    header += '}';
  }
  Index offset = 0;
  in_file_order(tensors, [&](const std::string& name, const AnyTensor& tensor) {
    if (name == metadata_key) fail(op, {"a tensor is named '", name, "', which the format reserves."});
    check_has_values(op, body(tensor), concat({"'", name, "'"}));
    const Index begin = std::exchange(offset, offset + byte_count(tensor.dtype(), tensor.shape()));
    add({storable(op, name), R"(:{"dtype":")", safetensors_types[static_cast<int>(tensor.dtype())].code,
         R"(","shape":)", tensor.shape(), R"(,"data_offsets":[)", begin, ",", offset, "]}"});
  });
  header += '}';
  header.append((8 - header.size() % 8) % 8, ' ');
  check_header_size(op, header, tensors.size(), metadata.size());
  return header;
}

template <class Dict, class Notes>
[[gnu::noinline]] void write_safetensors(std::string_view op, const FileName& path, const Dict& tensors,
                                         const Notes& metadata, Links links = Links::followed,
                                         const std::string& predecessor = {}) {
  const std::string header = safetensors_header(op, tensors, metadata);
  const auto length = static_cast<Index>(header.size());
  ReplacementFile file(op, path, links);
  file.take_permissions_of(predecessor);
  file.write(&length, sizeof length);
  file.write(header.data(), length);
  in_file_order(tensors, [&](const std::string& /*name*/, const AnyTensor& tensor) {
    write_elements<Once<Dict>>(file, body(tensor));
  });
  file.commit();
}

}  // namespace weft::detail
