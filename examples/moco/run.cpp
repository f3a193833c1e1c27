#include "moco/run.hpp"

#include <cstdio>
#include <exception>
#include <weft/weft.hpp>

#include "common/interrupt.hpp"
#include "common/messages.hpp"
#include "moco/classify.hpp"
#include "moco/options.hpp"
#include "moco/pretrain.hpp"

namespace examples::moco {

int run(int argc, const char* const* argv, Ranks ranks) try {
  const auto parsed = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& options = std::get<Options>(parsed);
  if (options.threads) weft::set_num_threads(*options.threads);
  if (options.classify) {
    classify(*options.classify);
    return 0;
  }

  const Data data = load_data(options.data, default_data);
  if (ranks == Ranks::threads) {
    weft::dist::spawn(options.ranks.value_or(1), [&](const auto& world) { pretrain(options, data, world); });
  } else {
    const weft::dist::Group world = weft::dist::init();
    if (options.ranks.value_or(world.size()) != world.size()) {
      fail("--ranks is ", *options.ranks, ", but the program was started on ", world.size(), ".");
    }
    if (options.threads) weft::set_num_threads(*options.threads);  // init has shared them out
    pretrain(options, data, world);
  }
  return stop_signal == 0 ? 0 : 128 + stop_signal;
} catch (const std::exception& error) {
  std::fprintf(stderr, "moco: %s\n", error.what());
  return 1;
}

}  // namespace examples::moco
