#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "weft/core/float8_format.hpp"
#include "weft/io/file.hpp"
#include "weft/tensor/elements.hpp"

// The elements of one tensor in a file, whatever the file's format. A type that weft lacks is read as the next one that
// holds each of its values.
namespace weft::detail {

/// How stored elements differ from those of the tensor that they become.
enum class Coding : std::uint8_t { same, i8, i16, u16, u32, u64, e4m3, e5m2, nonzero_is_true };

struct StoredType {
  /// What the file's format calls it.
  const char* code;
  int bytes;
  DType dtype;
  Coding coding = Coding::same;
};

inline Index byte_count(DType dtype, const Shape& shape) { return shape.numel() * size_of(dtype); }

/// check_sizes(), for a shape from a file. `name` is how a message refers to the tensor.
inline void check_stored_shape(const File& file, std::string_view name, const Shape& shape) {
  Index bound = sizeof(double);
  for (const Index size : shape) {
    if (__builtin_mul_overflow(bound, larger(size, 1), &bound)) {
      file.reject({"gives ", name, " the shape ", shape, ", whose size would overflow."});
    }
  }
}

/// A template, so that only programs that read files compile it.
template <class Lazy = void>
struct StoredElements {
  static_assert(std::endian::native == std::endian::little || never<Lazy>, "weft: files need a little-endian machine.");

  StoredType type;
  Shape shape;
  Index start = 0;
  bool big_endian = false;

  Index bytes() const { return shape.numel() * type.bytes; }

  /// A contiguous tensor with memory of its own. They are widened in that memory, so nothing more is needed.
  [[gnu::noinline]] Ref<Body> read(const InputFile& file, std::string_view name) const {
    Ref<Body> result = allocate(type.dtype, shape, LayoutKind::contiguous);
    std::byte* const data = result->data();
    file.read(data, start, bytes());
    if (big_endian && type.bytes == 2) convert<std::uint16_t>(data, [](auto x) { return __builtin_bswap16(x); });
    if (big_endian && type.bytes == 4) convert<std::uint32_t>(data, [](auto x) { return __builtin_bswap32(x); });
    if (big_endian && type.bytes == 8) convert<std::uint64_t>(data, [](auto x) { return __builtin_bswap64(x); });
    decode(data);
    check_values(file, name, data);
    return result;
  }

  /// Throws if one of the decoded elements at `data` is no value of the tensor's type.
  void check_values(const File& file, std::string_view name, const std::byte* data) const {
    const Index count = shape.numel();
    for (Index at = 0; type.dtype == DType::boolean && at < count; ++at) {
      if (data[at] > std::byte{1}) file.reject({"has a bool in ", name, " that is neither 0 nor 1."});
    }
    for (Index at = 0; type.coding == Coding::u64 && at < count; ++at) {
      if (const auto value = element<std::uint64_t>(data, at); value > INT64_MAX) {
        file.reject({"has the uint64 ", value, " in ", name, ", expected one below 2^63, as it is read as int64_t."});
      }
    }
  }

 private:
  template <class T>
  static T element(const std::byte* data, Index at) {
    T value;
    std::memcpy(&value, data + at * Index{sizeof value}, sizeof value);
    return value;
  }

  /// Backwards, as each result may be wider than what it replaces.
  template <class From, class F>
  void convert(std::byte* data, const F& f) const {
    for (Index at = shape.numel(); at-- > 0;) {
      const auto value = f(element<From>(data, at));
      std::memcpy(data + at * Index{sizeof value}, &value, sizeof value);
    }
  }

  template <class Format>
  void widen_float8(std::byte* data) const {
    bf16 table[256];
    for (std::uint32_t code = 0; code < 256; ++code) table[code] = bf16(Format::template widen<float>(code));
    convert<u8>(data, [&](u8 code) { return table[code]; });
  }

  void decode(std::byte* data) const {
    switch (type.coding) {
      case Coding::i8:
        return convert<std::int8_t>(data, [](auto x) { return i32{x}; });
      case Coding::i16:
        return convert<std::int16_t>(data, [](auto x) { return i32{x}; });
      case Coding::u16:
        return convert<std::uint16_t>(data, [](auto x) { return i32{x}; });
      case Coding::u32:
        return convert<std::uint32_t>(data, [](auto x) { return i64{x}; });
      case Coding::e4m3:
        return widen_float8<E4M3Format>(data);
      case Coding::e5m2:
        return widen_float8<E5M2Format>(data);
      case Coding::nonzero_is_true:
        return convert<u8>(data, [](u8 x) { return x != 0; });
      case Coding::same:
      case Coding::u64:
        return;
    }
  }
};

/// Appends the elements of a plain tensor, in row-major order.
template <class Lazy = void>
void write_elements(const ReplacementFile& file, Body& tensor) {
  static_assert(std::endian::native == std::endian::little || never<Lazy>, "weft: files need a little-endian machine.");
  const Ref<Body> rows = rows_on_host(tensor);
  file.write(rows->data(), byte_count(rows->dtype, rows->shape));
}

}  // namespace weft::detail
