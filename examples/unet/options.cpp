#include "unet/options.hpp"

#include <string>

#include "common/command_line.hpp"
#include "common/dataset.hpp"

namespace examples::unet {
namespace {

constexpr const char* summary =
    "Trains a class-conditioned diffusion U-Net on Fashion-MNIST or your own images, and draws samples from it.\n";
constexpr const char* details = R"(The output folder gets:
  samples.png             60 samples, in the order of their classes
  loss.png                the training loss
  model.safetensors       the averaged weights, under PyTorch's names
  checkpoint.safetensors  all that --resume needs; written every 250 steps, at the end, and on Ctrl-C

On the CPU, `--steps N` and then `--resume --steps M` equals `--steps M` bit for bit, on any number of threads, as long
as M is within the schedule. Beyond it the schedule is stretched, so for a long run in parts give --schedule-steps at
the start. A run can be resumed on another --device, or with other --ranks.)";

std::optional<int> gpu_named(const std::string& device) {
  if (device == "cuda") return 0;
  const bool numbered = device.starts_with("cuda:") && device.size() > 5 && device.size() <= 7 &&
                        device.find_first_not_of("0123456789", 5) == std::string::npos;
  return numbered ? std::optional(std::stoi(device.substr(5))) : std::nullopt;
}

void add_model_options(CLI::App& app, Options& options) {
  add_count(app, "--image-size", options.image_size,
            text("Scale and crop PNG and JPEG files to N x N (default: ", default_image_size, ")"), 4, 128)
      ->check([](const std::string& word) {
        return std::stoi(word) % 4 == 0 ? std::string() : text("got ", word, ", expected a multiple of 4.");
      });
  app.add_flag("--linear-attention", options.linear_attention, "Add linear attention to the four outer blocks");
  app.add_flag("--cross-attention", options.cross_attention,
               "Let the three inner blocks attend to a sequence of tokens made of the class");
  app.add_option("--drop-condition", options.drop_condition,
                 "Hide the class of this share of the training images (default: 0, or 0.1 with --guidance)")
      ->type_name("P")
      ->check(number_up_to(1));
  app.add_option("--guidance", options.guidance,
                 "The scale of classifier-free guidance in sampling (default: 1, which is none; try 3)")
      ->type_name("SCALE")
      ->check(number_up_to(100));
}

}  // namespace

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
  constexpr std::uint64_t most_steps = 1'000'000'000;
  Options options;
  std::string out = options.out, data, layout, precision, device;

  CLI::App app(summary, "tools/run unet");
  app.footer(details);
  add_count(app, "--steps", options.steps,
            text("Stop after this many steps, counting resumed ones (default: ", default_steps, ")"), 0, most_steps);
  add_count(app, "--schedule-steps", options.schedule_steps,
            text("Steps until the learning rate reaches 0 (default: ", default_steps, ", or --steps if more)"), 1,
            most_steps);
  app.add_option("--out", out, text("Where the results go (default: ", out, ")"))->type_name("DIR")->check(some_path());
  app.add_option("--data", data,
                 text("A folder of IDX files named as Fashion-MNIST's, gzipped or plain, or a folder of\n"
                      "PNG and JPEG files, with a subfolder for each class\n(default: ",
                      default_data, ", or drawn shapes if that is absent)"))
      ->type_name("DIR")
      ->check(some_path());
  add_count(app, "--threads", options.threads, "How many threads each rank uses (default: its share of the cores)", 1,
            256);
  add_count(app, "--ranks", options.ranks, "Share each batch among this many processes, with DDP over MPI (default: 1)",
            1, 1024);
  app.add_flag("--fsdp", options.fsdp,
               "With --ranks, shard the weights and the optimizer too, with FSDP in place of DDP");
  app.add_option("--device", device, "cpu (default), cuda, or cuda:N for the GPU with that index")
      ->type_name("NAME")
      ->check([](const std::string& name) {
        return name == "cpu" || gpu_named(name) ? "" : "expected cpu, cuda or cuda:N";
      });
  app.add_option("--layout", layout, "channels_last (default) or contiguous")
      ->type_name("NAME")
      ->check(CLI::IsMember({"channels_last", "channels-last", "contiguous"}).description(""));
  app.add_option("--precision", precision, "f32 (default), or bf16 for products of rounded operands with f32 sums")
      ->type_name("NAME")
      ->check(CLI::IsMember({"f32", "bf16"}).description(""));
  add_count(app, "--seed", options.seed, "Seeds the weights, the batches and the noise (default: 0)", 0, UINT64_MAX);
  app.add_flag("--compile,!--no-compile", options.compile, "Run the model through weft::compile (default: on the CPU)");
  app.add_flag("--profile", options.profile, "Print where the first 20 steps spend their time, and write trace.json");
  app.add_flag("--resume", options.resume, "Go on from the checkpoint in --out, whose settings become the defaults");
  add_model_options(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  options.out = out;
  options.gpu = gpu_named(device);
  if (!data.empty()) options.data = data;
  if (!layout.empty()) options.channels_last = layout != "contiguous";
  if (!precision.empty()) options.autocast = precision == "bf16";
  return options;
}

}  // namespace examples::unet
