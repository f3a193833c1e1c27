#pragma once

#include <algorithm>
#include <cstdio>
#include <deque>
#include <future>

#include "bert/embedder.hpp"
#include "bert/json_output.hpp"
#include "bert/options.hpp"

namespace examples::bert {

/// A line of JSON for each text.
inline std::string embedding_lines(const Embedder& embedder, std::span<const std::string> texts) {
  const Tensor<float> vectors = embedder(texts);
  std::string lines;
  for (std::size_t k = 0; k < texts.size(); ++k) {
    lines += text(R"({"text": )", json_string(texts[k]), R"(, "truncated": )",
                  embedder.cuts_off(texts[k]) ? "true" : "false", R"(, "embedding": )",
                  json_numbers(select(vectors, 0, k).to_vector()), "}\n");
  }
  return lines;
}

/// Each batch goes to a thread of its own, and all of them call the one model. The lines come out in order.
inline void embed_texts(const Options& options) {
  const Embedder embedder(options.model);
  const std::size_t workers = options.workers;
  const std::size_t batch_size = std::clamp<std::size_t>(options.texts.size() / workers, 1, 16);
  std::deque<std::future<std::string>> running;
  for (std::span<const std::string> rest = options.texts; !rest.empty() || !running.empty();) {
    if (rest.empty() || running.size() == workers) {
      std::fputs(running.front().get().c_str(), stdout);
      running.pop_front();
    } else {
      const auto batch = rest.first(std::min(batch_size, rest.size()));
      running.push_back(std::async(std::launch::async, embedding_lines, std::cref(embedder), batch));
      rest = rest.subspan(batch.size());
    }
  }
}

}  // namespace examples::bert
