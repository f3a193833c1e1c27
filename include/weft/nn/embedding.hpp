#pragma once

#include <utility>

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/embedding.hpp"

namespace weft::nn {

/// A table of vectors: ids (...) -> (..., embedding_dim).
template <class P = float>
struct Embedding {
  Parameter<detail::Flat<P>> weight;
  EmbeddingOptions options;
  WEFT_MODULE(Embedding, weight, options);

  Embedding(Index num_embeddings, Index embedding_dim, const EmbeddingOptions& given = {}) : options(given) {
    detail::check_at_least("Embedding", "num_embeddings", num_embeddings);
    detail::check_at_least("Embedding", "embedding_dim", embedding_dim);
    const Index padding = options.padding_idx.value_or(0);
    if (options.padding_idx && (padding < -num_embeddings || padding >= num_embeddings)) {
      detail::fail("Embedding", {"'padding_idx' is ", padding, ", expected one of the ", num_embeddings, " rows."});
    }
    Tensor<ElementOf<P>> table = randn<ElementOf<P>>({num_embeddings, embedding_dim});
    if (options.padding_idx) {
      from_blob(table.data() + (padding + num_embeddings) % num_embeddings * embedding_dim, {embedding_dim}).zero_();
    }
    weight = Parameter<detail::Flat<P>>(std::move(table));
  }

  auto operator()(const TensorLike auto& ids) const { return embedding(ids, weight, options); }
};

}  // namespace weft::nn
