#pragma once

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
    weight = Parameter<detail::Flat<P>>(random_table({num_embeddings, embedding_dim}));
  }

  void reset_parameters() const {
    const NoGrad unrecorded;
    const OnDevice beside(weight.device());
    weight.copy_(random_table(weight.shape()));
  }

  auto operator()(const TensorLike auto& ids) const { return embedding(ids, weight, options); }

 private:
  Tensor<ElementOf<P>> random_table(const Shape& shape) const {
    Tensor<ElementOf<P>> table = randn<ElementOf<P>>(shape);
    if (options.padding_idx) {
      const Index first = (*options.padding_idx + shape[0]) % shape[0] * shape[1];
      Tensor<ElementOf<P>>(detail::view_of(detail::body(table), {shape[1]}, {1}, LayoutKind::contiguous, first))
          .zero_();
    }
    return table;
  }
};

}  // namespace weft::nn
