// BERT's tokenizer. An input is a byte of options, a line of text, and then the vocabulary, a piece to a line.
// build: examples/bert/word_piece.cpp examples/bert/text_file.cpp -lutf8proc

#include "bert/word_piece.hpp"

#include <algorithm>
#include <optional>

#include "bert/text_file.hpp"
#include "fuzz/harness.hpp"

namespace fuzz::word_piece {

using namespace examples::bert;

std::vector<std::string> seeds() {
  const std::string vocabulary = "\n<New>\nun\n##known\n##s\ncafe\n,\n\u732b\n\u1112\n##\u1161\ni\n##\u0307";
  return {"0unknowns, un [MASK]" + vocabulary, "7Caf\u00e9 \u732b\u732b \ud558 \u0130\u00a0x\u200b" + vocabulary,
          "?un<New>s <NEW>" + vocabulary, "_un<New>s <NEW>" + vocabulary};
}

void check_pieces_spell_the_text(const WordPiece& tokenizer, const Ids& ids, std::string_view sentence) {
  const bool is_plain = std::ranges::all_of(sentence, [](char c) { return c >= ' ' && c <= '~'; });
  if (!is_plain || std::ranges::count(ids, tokenizer.unknown) > 0) return;
  std::string spelt, expected(sentence);
  std::erase(expected, ' ');
  for (const std::int64_t id : ids) spelt += tokenizer.piece(id).substr(tokenizer.piece(id).starts_with("##") ? 2 : 0);
  require(spelt == expected, "the pieces spell the text");
}

void check(std::string_view bytes) {
  if (bytes.size() < 2) return;
  const auto chosen = [&](int bit) { return (bytes[0] >> bit & 1) != 0; };
  const auto lines = lines_of(bytes.substr(1));
  const std::string sentence(lines[0]);
  WordPieceOptions options{.lower_case = chosen(0), .strip_accents = chosen(1), .split_ideographs = chosen(2)};
  std::vector<std::string> vocabulary(lines.begin() + 1, lines.end());
  if (chosen(3) && !vocabulary.empty()) options.added.push_back({vocabulary[0], chosen(6)});
  vocabulary.insert(vocabulary.end(), {options.pad, options.unknown, options.start, options.end, options.mask});

  std::optional<WordPiece> tokenizer;
  Ids ids;
  if (!accepts<std::runtime_error>([&] { ids = tokenizer.emplace(vocabulary, options).encode(sentence); })) return;
  for (const std::int64_t id : ids) require(id >= 0 && id < tokenizer->size(), "each id is in the vocabulary");
  const Ids enclosed = tokenizer->enclose(ids, 5);
  require(enclosed.size() <= 5 && enclosed.front() == tokenizer->start && enclosed.back() == tokenizer->end,
          "a text is cut off between [CLS] and [SEP]");

  if (!options.added.empty()) return;  // an added token may have spaces in it
  Ids twice = ids;
  twice.insert(twice.end(), ids.begin(), ids.end());
  require(tokenizer->encode(sentence + " " + sentence) == twice, "a space sets texts apart");
  if (!options.lower_case) check_pieces_spell_the_text(*tokenizer, ids, sentence);
}

const Target target(seeds, check);

}  // namespace fuzz::word_piece
