// expect: this field cannot hold a batch
// new g++ lines: 65
#include <weft/weft.hpp>
using namespace weft;

struct Sample {
  int label;
  WEFT_FIELDS(Sample, label);
};

int main() { data::collate(std::vector<Sample>{{1}}); }
