// expect: a member is missing from WEFT_FIELDS
#include <weft/weft.hpp>
using namespace weft;

struct Block {
  nn::Linear<> up, down;
  WEFT_FIELDS(Block, up);
};
struct Stage {
  std::vector<Block> blocks;
  WEFT_FIELDS(Stage, blocks);
};
struct Net {
  Stage encoder;
  WEFT_FIELDS(Net, encoder);
};

void mistake(const Net& net) {
  const optim::AdamW optimizer(net);
  zero_grad(net);
}
