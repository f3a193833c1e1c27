#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "weft/io/file.hpp"
#include "weft/io/stored_elements.hpp"
#include "weft/io/text_cursor.hpp"

// The header of a .npy file is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
namespace weft::detail {

inline constexpr StoredType npy_types[] = {{"f4", 4, DType::f32},
                                           {"f8", 8, DType::f64},
                                           {"f2", 2, DType::f16},
                                           {"i8", 8, DType::i64},
                                           {"i4", 4, DType::i32},
                                           {"u1", 1, DType::u8},
                                           {"b1", 1, DType::boolean, Coding::nonzero_is_true},
                                           {"i1", 1, DType::i32, Coding::i8},
                                           {"i2", 2, DType::i32, Coding::i16},
                                           {"u2", 2, DType::i32, Coding::u16},
                                           {"u4", 4, DType::i64, Coding::u32},
                                           {"u8", 8, DType::i64, Coding::u64}};

template <class Lazy = void>
class NpyHeader : TextCursor {
 public:
  /// `file` is for the messages.
  NpyHeader(const File& file, std::string_view text) : TextCursor(text), file_(file) {
    bool has_type = false, has_order = false, has_shape = false;
    expect("{");
    for (bool more = !accept("}"); more; more = goes_on_before("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !std::exchange(has_type, true)) {
        read_type();
      } else if (key == "fortran_order" && !std::exchange(has_order, true)) {
        fortran_order = accept("True");
        if (!fortran_order && !accept("False")) reject("True or False");
      } else if (key == "shape" && !std::exchange(has_shape, true)) {
        read_shape();
      } else {
        reject(keys);
      }
    }
    if (!has_type || !has_order || !has_shape) reject(keys);
    skip_spaces();
    if (at_ != text_.size()) reject("the end");
  }

  StoredElements<Lazy> elements = {};
  /// Whether the first axis varies fastest.
  bool fortran_order = false;

 private:
  static constexpr const char* keys = "'descr', 'fortran_order' and 'shape', once each,";

  [[noreturn]] void reject(std::string_view expected) const {
    file_.reject({"has a damaged header: expected ", expected, " at byte ", at_, "."});
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(concat({"'", token, "'"}));
  }

  /// After an item: whether another follows. The last may have a comma too.
  bool goes_on_before(std::string_view close) {
    if (accept(",")) return !accept(close);
    expect(close);
    return false;
  }

  /// Nothing that is read needs an escape. Python 2 wrote u'...'.
  std::string_view string() {
    accept("u");
    const char quote = peek();
    if (quote != '\'' && quote != '"') reject("a string");
    const std::size_t start = ++at_;
    for (; peek() != quote; ++at_) {
      if (peek() < ' ' || peek() > '~' || at_ - start == 64) reject("the end of the string");
    }
    return text_.substr(start, at_++ - start);
  }

  /// Python 2 wrote 3L.
  Index size() {
    skip_spaces();
    if (peek() < '0' || peek() > '9') reject("a size of 0 or more");
    Index value = 0;
    for (; peek() >= '0' && peek() <= '9'; ++at_) {
      if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, peek() - '0', &value)) {
        reject("a size below 2^63");
      }
    }
    accept("L");
    return value;
  }

  void read_shape() {
    expect("(");
    for (bool more = !accept(")"); more; more = goes_on_before(")")) {
      if (elements.shape.rank() == max_rank) file_.reject({"gives its array more than ", max_rank, " axes."});
      elements.shape.push_back(size());
    }
    check_stored_shape(file_, "its array", elements.shape);
  }

  void read_type() {
    if (accept("[") || accept("(")) {
      file_.reject({"holds a structured array, expected plain numbers.\nSave each field on its own."});
    }
    const std::string_view written = string();
    std::string_view code = written;
    elements.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (const StoredType& type : npy_types) {
      if (code != type.code) continue;
      elements.type = type;
      return;
    }
    const auto [what, advice] = unsupported(code);
    file_.reject(
        {"holds ", what, " ('", written, "'), expected bools, integers or floats of up to 64 bits.\n", advice});
  }

  static std::pair<const char*, const char*> unsupported(std::string_view code) {
    const char kind = code.empty() ? '\0' : code[0];
    if (kind == 'c') return {"complex numbers", "Save a.real and a.imag on their own."};
    if (kind == 'U' || kind == 'S' || kind == 'a') return {"strings", "Save numbers that stand for them."};
    if (kind == 'M' || kind == 'm') return {"dates or durations", "Save a.astype('int64')."};
    if (kind == 'O') return {"Python objects in a pickle", "Save each array that it has on its own."};
    if (kind == 'V') return {"raw bytes", "NumPy stores bfloat16 and float8 that way. Save a.astype('float32')."};
    if (code == "f12" || code == "f16") return {"long doubles", "Save a.astype('float64')."};
    return {"an unknown type", "Save it with numpy.save."};
  }

  const File& file_;
};

/// The header of a row-major array, padded so that with the `before` bytes in front of it, it ends at a multiple of 64.
template <class Lazy = void>
std::string npy_header(DType dtype, const Shape& shape, std::size_t before) {
  const StoredType* type = npy_types;
  while (type->dtype != dtype) ++type;
  std::string header =
      concat({"{'descr': '", type->bytes == 1 ? "|" : "<", type->code, "', 'fortran_order': False, 'shape': ("});
  for (int axis = 0; axis < shape.rank(); ++axis) header += concat({axis == 0 ? "" : ", ", shape[axis]});
  header += shape.rank() == 1 ? ",), }" : "), }";
  header.append(63 - (before + header.size()) % 64, ' ');
  return header += '\n';
}

}  // namespace weft::detail
