"""weft's generator, so that a PyTorch twin can draw the numbers that its C++ program does.

It follows include/weft/core/generator.hpp and distributions.hpp, for f32.
"""

import math

import numpy as np
import torch
from torch import Tensor

BLOCKS_PER_GROUP, WORDS_PER_GROUP, LOW_HALF = 16, 64, 0xFFFFFFFF


class Generator:
    def __init__(self, seed: int) -> None:
        self.seed, self.offset = seed, 0

    def words(self, count: int) -> Tensor:
        """(groups, 64) words of 32 bits from Philox 4x32-10, in as many groups as hold `count`."""
        blocks = math.ceil(count / WORDS_PER_GROUP) * BLOCKS_PER_GROUP
        counter = np.arange(self.offset, self.offset + blocks, dtype=np.uint64).reshape(-1, BLOCKS_PER_GROUP)
        self.offset += blocks
        a, b, c, d = np.stack([counter & LOW_HALF, counter >> 32, counter * 0, counter * 0])
        key0, key1 = self.seed & LOW_HALF, self.seed >> 32
        for _ in range(10):
            first, second = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = (second >> 32) ^ b ^ key0, second & LOW_HALF, (first >> 32) ^ d ^ key1, first & LOW_HALF
            key0, key1 = (key0 + 0x9E3779B9) & LOW_HALF, (key1 + 0xBB67AE85) & LOW_HALF
        return torch.from_numpy(np.concatenate([a, b, c, d], axis=1).astype(np.int64))

    def units(self, count: int) -> Tensor:
        return (self.words(count) >> 8).float() / 2**24

    def rand(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        return self.units(count).flatten()[:count].view(shape)

    def randn(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        for_radius, for_angle = self.units(count).chunk(2, dim=1)
        radius, angle = torch.sqrt(-2 * torch.log(1 - for_radius)), 2 * math.pi * for_angle
        return torch.cat([radius * angle.cos(), radius * angle.sin()], dim=1).flatten()[:count].view(shape)

    def randperm(self, count: int) -> Tensor:
        order = [0] * count
        for k, (low, high) in enumerate(self.words(2 * count).view(-1, 2)[:count].tolist()):
            other = (high << 32 | low) * (k + 1) >> 64
            order[k] = order[other]
            order[other] = k
        return torch.tensor(order)
