#include "pinn/options.hpp"

#include <string>

#include "common/command_line.hpp"

namespace examples::pinn {

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
  Options options;
  std::string out = options.out;

  CLI::App app("Solves Poisson's equation on the unit square by training a network through its second derivatives.\n",
               "tools/run pinn");
  app.footer("The output folder gets solution.png, error.png (against the exact solution) and loss.png.");
  add_count(app, "--steps", options.steps,
            text("A third go to Adam, and the rest to L-BFGS (default: ", options.steps, ")"), 1, 1'000'000'000);
  app.add_option("--out", out, text("Where the results go (default: ", out, ")"))->type_name("DIR")->check(some_path());
  add_count(app, "--threads", options.threads, "How many threads to use (default: one a core)", 1, 256);
  add_count(app, "--seed", options.seed, "Seeds the weights and the points (default: 0)", 0, UINT64_MAX);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.out = out;
  return options;
}

}  // namespace examples::pinn
