#pragma once

// The one header that users include.

#include "weft/core/generator.hpp"

#include "weft/tensor/grad.hpp"
#include "weft/tensor/op.hpp"

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/linear.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"
#include "weft/ops/split.hpp"
#include "weft/ops/where.hpp"
