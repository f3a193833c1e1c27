#pragma once

// Fully sharded data parallelism: see docs/fsdp.md.
#include "weft/distributed/fsdp/checkpoint.hpp"
#include "weft/distributed/fsdp/fully_shard.hpp"
#include "weft/distributed/fsdp/state.hpp"
