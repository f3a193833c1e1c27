#pragma once

#include <map>
#include <string>
#include <string_view>

#include "weft/io/stored_elements.hpp"

// A safetensors file is a 64-bit length, that many bytes of JSON, and the tensors' elements in row-major order.
namespace weft {

/// Text that is stored beside the tensors.
using Metadata = std::map<std::string, std::string>;

namespace detail {

/// Of a header, or of an index of shards.
inline constexpr Index max_header_bytes = 100'000'000;
/// Of tensors, and of metadata.
inline constexpr Index max_header_entries = 2'000'000;
inline constexpr std::string_view metadata_key = "__metadata__";

/// The first are in the order of DType.
inline constexpr StoredType safetensors_types[] = {{"F32", 4, DType::f32},
                                                   {"F64", 8, DType::f64},
                                                   {"BF16", 2, DType::bf16},
                                                   {"F16", 2, DType::f16},
                                                   {"I64", 8, DType::i64},
                                                   {"I32", 4, DType::i32},
                                                   {"U8", 1, DType::u8},
                                                   {"BOOL", 1, DType::boolean},
                                                   {"F8_E4M3", 1, DType::bf16, Coding::e4m3},
                                                   {"F8_E5M2", 1, DType::bf16, Coding::e5m2},
                                                   {"I8", 1, DType::i32, Coding::i8},
                                                   {"I16", 2, DType::i32, Coding::i16},
                                                   {"U16", 2, DType::i32, Coding::u16},
                                                   {"U32", 4, DType::i64, Coding::u32},
                                                   {"U64", 8, DType::i64, Coding::u64}};

/// Adds what a header or an index has just named, unless that is a repeat or one too many.
template <class Notes>
void add_entry(const File& file, Notes& entries, const std::string& key, const std::string& value) {
  if (static_cast<Index>(entries.size()) == max_header_entries) {
    file.reject({"has too many entries, expected at most ", max_header_entries, "."});
  }
  if (!entries.emplace(key, value).second) file.reject({"names '", key, "' twice."});
}

}  // namespace detail
}  // namespace weft
