#pragma once

// Data-parallel training: every rank has the whole model, and its own part of each batch.
#include "weft/distributed/ddp/sampler.hpp"
#include "weft/distributed/ddp/sync_batch_norm.hpp"
#include "weft/distributed/ddp/wrapper.hpp"
