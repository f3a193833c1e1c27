// expect: the tensors need the same element type and layout
#include <weft/weft.hpp>
using namespace weft;

int main() { swap_tensors(ones<float>({1}), ones<double>({1})); }
