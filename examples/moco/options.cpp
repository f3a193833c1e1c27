#include "moco/options.hpp"

#include "common/command_line.hpp"
#include "common/dataset.hpp"

namespace examples::moco {
namespace {

constexpr const char* summary =
    "Trains an image encoder on Fashion-MNIST without its labels, by MoCo v2, and scores it by nearest neighbours.\n";
constexpr const char* details = R"(The output folder gets, at the end or on Ctrl-C:
  encoder.safetensors  the trained ResNet, under timm's parameter names
  loss.png             the training loss)";

}  // namespace

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
  Options options;
  ClassifyOptions classify;
  std::string out = options.out, data;

  CLI::App app(summary, "tools/run moco");
  app.footer(details);
  const auto count = [](CLI::App& to, const char* name, auto& value, const char* help, std::uint64_t least,
                        std::uint64_t most) {
    return add_count(to, name, value, help, least, most)->capture_default_str();
  };
  count(app, "--steps", options.steps, "How many batches to train on", 0, 1'000'000'000);
  count(app, "--batch-size", options.batch_size, "Images in a batch, over all ranks", 2, 65'536);
  count(app, "--width", options.width, "Channels in the ResNet's first stage", 1, 512);
  count(app, "--queue-size", options.queue_size, "How many earlier keys a query is told from", 1, 1 << 20);
  app.add_option("--lr", options.lr, "The peak learning rate")->check(number_up_to(100))->capture_default_str();
  app.add_option("--momentum", options.momentum, "The share of its weights that the key encoder keeps at each step")
      ->check(number_up_to(1))
      ->capture_default_str();
  count(app, "--seed", options.seed, "Seeds the weights, the batches and their views", 0, UINT64_MAX);
  count(app, "--ranks", options.ranks, "Share each batch among this many ranks, with DDP and shuffled BatchNorm", 1,
        1024);
  app.add_option("--data", data,
                 text("A folder of IDX files named as Fashion-MNIST's, gzipped or plain\n(default: ", default_data,
                      ", or drawn shapes if that is absent)"))
      ->type_name("DIR")
      ->check(some_path());
  app.add_option("--out", out, "Where the results go")->type_name("DIR")->check(some_path())->capture_default_str();
  const auto training_options = app.get_options();

  CLI::App& classifier = *app.add_subcommand("classify", "Say what a picture shows, with a published ResNet");
  classifier.footer("");
  classifier.add_option("image", classify.image, "A PNG or JPEG file")->required()->check(some_path());
  classifier.add_option("--model", classify.model, "One of timm's ResNet-18s or 34s: a folder, or a name on the hub")
      ->check(some_path())
      ->capture_default_str();
  classifier.add_option("--labels", classify.labels, "A UTF-8 file with a line for each class, to print beside it")
      ->type_name("FILE")
      ->check(some_path());
  count(classifier, "--top", classify.top, "How many of the likeliest classes to print", 1, 1'000'000);
  for (CLI::Option* option : training_options) {
    if (option != app.get_help_ptr()) classifier.excludes(option);
  }
  for (CLI::App* command : {&app, &classifier}) {
    count(*command, "--threads", options.threads, "How many threads a process uses (default: its share of the cores)",
          1, 256);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  options.out = out;
  if (!data.empty()) options.data = data;
  if (classifier.parsed()) options.classify = classify;
  return options;
}

}  // namespace examples::moco
