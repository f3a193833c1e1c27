#pragma once

#include <algorithm>
#include <vector>

#include "bert/model.hpp"
#include "bert/word_piece.hpp"

namespace examples::bert {

/// Rows of any lengths as one tensor, each filled up to the longest.
inline Tensor<i64> padded(const std::vector<Ids>& rows, i64 filler) {
  std::size_t length = 0;
  for (const Ids& row : rows) length = std::max(length, row.size());
  Ids all(rows.size() * length, filler);
  for (std::size_t k = 0; k < rows.size(); ++k) std::ranges::copy(rows[k], all.begin() + k * length);
  return tensor(all, {rows.size(), length});
}

/// The mask comes from the lengths, since a text may itself hold [PAD].
inline Tokens batch_of(const std::vector<Ids>& sequences, const WordPiece& tokenizer) {
  const Tensor<i64> ids = padded(sequences, -1);
  const Tensor<bool> mask = ids >= 0;
  return {where(mask, ids, tokenizer.pad), mask};
}

struct MaskedBatch {
  Tokens tokens;
  Targets targets;
};

/// BERT's recipe: 15% of each sequence's words are to be predicted. Of those, 80% become [MASK], 10% become a random
/// word and 10% stay.
inline MaskedBatch masked_batch_of(std::vector<Ids> sequences, const WordPiece& tokenizer, Generator& generator) {
  std::vector<Ids> positions, labels;
  for (Ids& ids : sequences) {
    Ids chosen = randperm(std::ssize(ids), generator).to_vector();
    std::erase_if(chosen, [&](i64 at) { return tokenizer.is_special(ids[at]); });
    if (!chosen.empty()) chosen.resize(std::max<std::size_t>((chosen.size() * 15 + 50) / 100, 1));
    labels.emplace_back();
    for (const i64 at : chosen) {
      labels.back().push_back(ids[at]);
      const i64 tenth = randint(10, {}, generator).item();
      if (tenth < 8) ids[at] = tokenizer.mask;
      if (tenth == 8) ids[at] = randint(tokenizer.size(), {}, generator).item();
    }
    positions.push_back(std::move(chosen));
  }
  return {batch_of(sequences, tokenizer), {padded(positions, 0), padded(labels, no_label)}};
}

/// The `items` at `places`.
template <class T>
std::vector<T> pick(const std::vector<T>& items, const Tensor<i64>& places) {
  std::vector<T> picked;
  for (const i64 place : places.to_vector()) picked.push_back(items[place]);
  return picked;
}

}  // namespace examples::bert
