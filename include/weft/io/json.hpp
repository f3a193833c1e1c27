#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "weft/core/function_ref.hpp"
#include "weft/core/shape.hpp"
#include "weft/io/text_cursor.hpp"

namespace weft::detail {

/// Whether `text` is UTF-8, with no overlong form, surrogate or code beyond U+10FFFF.
constexpr bool is_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    if (lead < 0x80) continue;
    if (lead < 0xC0 || lead >= 0xF8) return false;
    const int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    std::uint32_t code = lead & (0x3FU >> more);
    for (int k = 0; k < more; ++k, ++at) {
      if (at == text.size() || (text[at] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3FU);
    }
    constexpr std::uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (code < least[more] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

/// `text` as a JSON string.
inline std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (static_cast<unsigned char>(letter) >= 0x20) {
      result += letter;
    } else {
      result += letter < 0x10 ? "\\u000" : "\\u001";
      result += "0123456789abcdef"[letter & 0xF];
    }
  }
  return result += '"';
}

/// Reads JSON whose structure the caller knows. It builds no tree.
template <class Lazy = void>
class JsonReader : TextCursor {
 public:
  static constexpr int max_nesting = 64;

  /// `context` opens each error message.
  JsonReader(std::string_view op, std::string_view context, std::string_view text)
      : TextCursor(text), op_(op), context_(context) {
    if (!is_utf8(text)) fail(op_, {context_, ": expected UTF-8."});
  }

  /// Calls `member(key)`, which reads the value.
  void object(FunctionRef<void(const std::string&)> member) {
    expect("{");
    if (accept("}")) return;
    do {
      const std::string key = string();
      expect(":");
      member(key);
    } while (accept(","));
    expect("}");
  }

  /// Calls `item()`, which reads one.
  void array(FunctionRef<void()> item) {
    expect("[");
    if (accept("]")) return;
    do {
      item();
    } while (accept(","));
    expect("]");
  }

  bool null() { return accept("null"); }

  std::string string() {
    if (!accept("\"")) reject("a string");
    std::string result;
    while (peek() != '"') {
      if (static_cast<unsigned char>(peek()) < 0x20) reject("the end of the string");
      if (const char letter = text_[at_++]; letter != '\\') {
        result += letter;
      } else {
        append_escaped(result);
      }
    }
    ++at_;
    return result;
  }

  /// A whole number from 0 to 2^63 - 1.
  Index whole_number() {
    skip_spaces();
    const std::size_t start = at_;
    Index value = 0;
    for (; peek() >= '0' && peek() <= '9'; ++at_) {
      if (at_ > start && value == 0) reject("a number with no leading zero");
      if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, peek() - '0', &value)) {
        reject("a number below 2^63");
      }
    }
    if (at_ == start || peek() == '.' || peek() == 'e' || peek() == 'E') reject("a whole number of 0 or more");
    return value;
  }

  /// A string's contents, or any other value as it is written.
  std::string any_value() {
    skip_spaces();
    if (peek() == '"') return string();
    const std::size_t start = at_;
    skip_value(max_nesting);
    return std::string(text_.substr(start, at_ - start));
  }

  void end() {
    skip_spaces();
    if (at_ != text_.size()) reject("the end");
  }

  [[noreturn]] void reject(std::string_view expected) const {
    fail(op_, {context_, ": expected ", expected, " at byte ", at_, "."});
  }

 private:
  void expect(std::string_view token) {
    if (!accept(token)) reject(concat({"'", token, "'"}));
  }

  void skip_value(int levels_left) {
    skip_spaces();
    if (levels_left == 0 && (peek() == '{' || peek() == '[')) {
      reject(concat({"at most ", max_nesting, " levels of nesting"}));
    }
    if (peek() == '{') return object([&](const std::string& /*key*/) { skip_value(levels_left - 1); });
    if (peek() == '[') return array([&] { skip_value(levels_left - 1); });
    if (peek() == '"') return void(string());
    // Python writes the last three, though JSON lacks them.
    for (const char* word : {"null", "true", "false", "NaN", "Infinity", "-Infinity"}) {
      if (accept(word)) return;
    }
    skip_one_of("-");
    if (!skip_one_of("0")) skip_digits("a value");
    if (skip_one_of(".")) skip_digits("a digit");
    if (!skip_one_of("eE")) return;
    skip_one_of("+-");
    skip_digits("a digit");
  }

  bool skip_one_of(std::string_view letters) {
    const bool found = letters.find(peek()) != std::string_view::npos;
    if (found) ++at_;
    return found;
  }

  void skip_digits(std::string_view expected) {
    if (peek() < '0' || peek() > '9') reject(expected);
    while (peek() >= '0' && peek() <= '9') ++at_;
  }

  /// The "u00e9" after a backslash.
  std::uint32_t code_unit() {
    if (peek() != 'u') reject("an escape such as \\n or \\u00e9");
    std::uint32_t code = 0;
    for (const std::size_t end = ++at_ + 4; at_ < end; ++at_) {
      const std::size_t digit = std::string_view("0123456789abcdefABCDEF").find(peek());
      if (digit == std::string_view::npos) reject("a hexadecimal digit");
      code = code << 4 | static_cast<std::uint32_t>(digit < 16 ? digit : digit - 6);
    }
    return code;
  }

  void append_escaped(std::string& text) {
    if (const std::size_t k = std::string_view("\"\\/bfnrt").find(peek()); k != std::string_view::npos) {
      text += "\"\\/\b\f\n\r\t"[k];
      ++at_;
      return;
    }
    std::uint32_t code = code_unit();
    if (code >= 0xD800 && code < 0xE000) {
      if (code >= 0xDC00 || peek() != '\\') reject("a pair of surrogates");
      ++at_;
      const std::uint32_t low = code_unit();
      if (low < 0xDC00 || low >= 0xE000) reject("a pair of surrogates");
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(leads[more] | code >> (6 * more));
    while (more-- > 0) text += static_cast<char>(0x80U | (code >> (6 * more) & 0x3FU));
  }

  std::string_view op_, context_;
};

}  // namespace weft::detail
