// BERT from its published weights. model.hpp has the network, and each command has a header of its own.

#include <cstdio>
#include <exception>

#include "bert/classify.hpp"
#include "bert/embed.hpp"
#include "bert/fill.hpp"
#include "bert/train.hpp"

namespace examples::bert {
namespace {

void print_ids(const Options& options) {
  const WordPiece tokenizer = open_pretrained(options.model).tokenizer;
  for (const std::string& sentence : options.texts) {
    std::string line;
    for (const i64 id : tokenizer.enclose(tokenizer.encode(sentence), INT64_MAX)) line += text(" ", id);
    std::puts(line.c_str() + 1);
  }
}

void run(const Options& options) {
  if (options.threads) set_num_threads(*options.threads);
  manual_seed(options.seed);
  switch (options.command) {
    case Command::fill:
      return fill_masks(options);
    case Command::embed:
      return embed_texts(options);
    case Command::train:
      return train_on_text(options);
    case Command::classify:
      return train_classifier(options);
    case Command::predict:
      return predict_labels(options);
    case Command::tokenize:
      return print_ids(options);
  }
}

}  // namespace
}  // namespace examples::bert

int main(int argc, char** argv) try {
  const auto options = examples::bert::parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&options)) return *status;
  examples::bert::run(std::get<examples::bert::Options>(options));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) examples::fail("cannot write the output.");
  return examples::stop_signal == 0 ? 0 : 128 + examples::stop_signal;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bert: %s\n", error.what());
  return 1;
}
