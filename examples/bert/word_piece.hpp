#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace examples::bert {

using Ids = std::vector<std::int64_t>;

/// An entry of the vocabulary that is picked out of a text before the rest is cut into words.
struct WholeToken {
  std::string spelling;
  /// Whether it is looked for after the text has lost its capitals and accents, and not before.
  bool normalised = false;
};

struct WordPieceOptions {
  bool lower_case = true, strip_accents = true, split_ideographs = true;
  std::string pad = "[PAD]", unknown = "[UNK]", start = "[CLS]", end = "[SEP]", mask = "[MASK]";
  std::vector<WholeToken> added = {};
};

/// BERT's tokenizer, with the ids of Hugging Face's. Threads can share one.
class WordPiece {
 public:
  /// A piece's id is its place in `vocabulary`. One that goes on from another starts with ##.
  explicit WordPiece(std::vector<std::string> vocabulary, WordPieceOptions options = {});

  /// The ids of UTF-8 text, without [CLS] and [SEP] around them.
  Ids encode(std::string_view sentence) const;

  /// `ids` between [CLS] and [SEP], cut off so that there are at most `length` in all.
  Ids enclose(Ids ids, std::int64_t length) const;

  const std::string& piece(std::int64_t id) const { return vocabulary_.at(id); }
  std::int64_t size() const { return std::ssize(vocabulary_); }
  bool is_special(std::int64_t id) const {
    return id == pad || id == unknown || id == start || id == end || id == mask;
  }

  std::int64_t pad, unknown, start, end, mask;

 private:
  struct Pattern {
    std::u32string points;
    std::int64_t id;
  };

  static void pick_out(const std::vector<Pattern>& patterns, std::u32string_view points, Ids& ids, const auto& on_rest);
  std::u32string normalise(std::u32string_view points) const;
  void add_words(std::u32string_view points, Ids& ids) const;
  void add_pieces(std::u32string_view word, Ids& ids) const;

  std::vector<std::string> vocabulary_;
  WordPieceOptions options_;
  std::unordered_map<std::u32string, std::int64_t> ids_;
  /// The whole tokens, longest first.
  std::vector<Pattern> as_written_, as_normalised_;
};

}  // namespace examples::bert
