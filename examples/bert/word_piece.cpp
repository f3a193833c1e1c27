#include "bert/word_piece.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <span>
#include <utility>

#include "bert/characters.hpp"
#include "bert/text_file.hpp"
#include "common/messages.hpp"

namespace examples::bert {
namespace {

/// A longer word is unknown.
constexpr std::size_t longest_word = 100;

bool is_among(std::span<const characters::Range> ranges, char32_t point) {
  const auto found = std::ranges::lower_bound(ranges, point, {}, &characters::Range::last);
  return found != ranges.end() && found->first <= point;
}

/// é gives e, and a Hangul syllable its letters.
std::u32string without_accents(char32_t point) {
  utf8proc_int32_t parts[8];  // no character has more than 4
  const auto count = utf8proc_decompose_char(point, parts, std::size(parts), UTF8PROC_DECOMPOSE, nullptr);
  std::u32string kept;
  for (const char32_t part : std::span(parts, count)) {
    if (!is_among(characters::accents, part)) kept += part;
  }
  return kept;
}

}  // namespace

WordPiece::WordPiece(std::vector<std::string> vocabulary, WordPieceOptions options)
    : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
  for (std::int64_t id = 0; id < size(); ++id) ids_[code_points(piece(id))] = id;
  const auto keep_whole = [&](const WholeToken& token) {
    const std::u32string points = code_points(token.spelling);
    const auto found = ids_.find(points);
    if (found == ids_.end()) fail("the vocabulary has no '", token.spelling, "'.");
    const Pattern pattern{token.normalised ? normalise(points) : points, found->second};
    auto& patterns = token.normalised ? as_normalised_ : as_written_;
    const auto is_shorter = [&](const Pattern& other) { return other.points.size() < pattern.points.size(); };
    if (!pattern.points.empty()) patterns.insert(std::ranges::find_if(patterns, is_shorter), pattern);
    return pattern.id;
  };
  pad = keep_whole({options_.pad});
  unknown = keep_whole({options_.unknown});
  start = keep_whole({options_.start});
  end = keep_whole({options_.end});
  mask = keep_whole({options_.mask});
  for (const WholeToken& token : options_.added) keep_whole(token);
}

void WordPiece::pick_out(const std::vector<Pattern>& patterns, std::u32string_view points, Ids& ids,
                         const auto& on_rest) {
  for (std::size_t at = 0; at < points.size();) {
    const auto found = std::ranges::find_if(patterns, [&](const Pattern& pattern) {
      return points[at] == pattern.points[0] && points.substr(at).starts_with(pattern.points);
    });
    if (found == patterns.end()) {
      ++at;
      continue;
    }
    on_rest(points.substr(0, at));
    ids.push_back(found->id);
    points.remove_prefix(std::exchange(at, 0) + found->points.size());
  }
  on_rest(points);
}

Ids WordPiece::encode(std::string_view sentence) const {
  Ids ids;
  pick_out(as_written_, code_points(sentence), ids, [&](std::u32string_view written) {
    pick_out(as_normalised_, normalise(written), ids, [&](std::u32string_view rest) { add_words(rest, ids); });
  });
  return ids;
}

Ids WordPiece::enclose(Ids ids, std::int64_t length) const {
  ids.resize(std::min(std::ssize(ids), length - 2));
  ids.insert(ids.begin(), start);
  ids.push_back(end);
  return ids;
}

std::u32string WordPiece::normalise(std::u32string_view points) const {
  std::u32string result;
  for (const char32_t given : points) {
    if (is_among(characters::controls, given)) continue;
    const char32_t point = is_among(characters::spaces, given) ? U' ' : given;
    const bool stands_alone = options_.split_ideographs && is_among(characters::ideographs, point);
    if (stands_alone) result += U' ';
    for (const char32_t part : options_.strip_accents ? without_accents(point) : std::u32string{point}) {
      result += options_.lower_case ? static_cast<char32_t>(utf8proc_tolower(part)) : part;
      if (options_.lower_case && part == U'\u0130') result += U'\u0307';  // a dotted I keeps its dot
    }
    if (stands_alone) result += U' ';
  }
  return result;
}

/// A word ends at a space, and each punctuation mark is a word.
void WordPiece::add_words(std::u32string_view points, Ids& ids) const {
  std::size_t first = 0;
  for (std::size_t at = 0; at < points.size(); ++at) {
    if (points[at] != U' ' && !is_among(characters::punctuation, points[at])) continue;
    add_pieces(points.substr(first, at - first), ids);
    if (points[at] != U' ') add_pieces(points.substr(at, 1), ids);
    first = at + 1;
  }
  add_pieces(points.substr(first), ids);
}

/// Takes the longest piece that fits, again and again. If at some point none does, the whole word is unknown.
void WordPiece::add_pieces(std::u32string_view word, Ids& ids) const {
  if (word.size() > longest_word) return ids.push_back(unknown);
  const std::size_t before = ids.size();
  for (std::u32string_view prefix; !word.empty(); prefix = U"##") {
    std::u32string candidate = std::u32string(prefix).append(word);
    while (candidate.size() > prefix.size() && !ids_.contains(candidate)) candidate.pop_back();
    if (candidate.size() == prefix.size()) {
      ids.resize(before);
      return ids.push_back(unknown);
    }
    ids.push_back(ids_.at(candidate));
    word.remove_prefix(candidate.size() - prefix.size());
  }
}

}  // namespace examples::bert
