#pragma once

#include <cstddef>
#include <string_view>

namespace weft::detail {

/// A parser's place in a text whose tokens may have white space between them.
class TextCursor {
 protected:
  explicit TextCursor(std::string_view text) : text_(text) {}

  /// The next byte, or 0 at the end.
  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  void skip_spaces() {
    while (peek() == ' ' || peek() == '\n' || peek() == '\r' || peek() == '\t') ++at_;
  }

  /// Moves past `token` if it comes next.
  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = text_.substr(at_).starts_with(token);
    if (found) at_ += token.size();
    return found;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace weft::detail
