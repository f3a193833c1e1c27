#pragma once

#include "weft/distributed/dtensor/distribute_module.hpp"
#include "weft/distributed/dtensor/tensors.hpp"
