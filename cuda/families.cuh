#pragma once

#include "families/collectives.cuh"
#include "families/copies.cuh"
#include "families/indexing.cuh"
#include "families/norms.cuh"
#include "families/optimizers.cuh"
#include "families/ordering.cuh"
#include "families/pointwise.cuh"
#include "families/products.cuh"
#include "families/random.cuh"
#include "families/reductions.cuh"
#include "families/windows.cuh"
