"""GroupNorm's backward through autograd, on [4, 256, 64, 64] in 8 groups, for each layout of input and gradient."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, median_ms
from torch import Tensor

SHAPE, GROUPS, REPEATS = (4, 256, 64, 64), 8, 30
LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
LEAVES = ("input", "weight", "bias")


class Backward:
    def __init__(self, tensors: dict[str, Tensor], input_layout: str, grad_layout: str) -> None:
        x, weight, bias = (tensors[name].detach() for name in LEAVES)
        self.leaves = [leaf.requires_grad_() for leaf in (x.to(memory_format=LAYOUTS[input_layout]), weight, bias)]
        self.output = torch.nn.functional.group_norm(self.leaves[0], GROUPS, *self.leaves[1:])
        self.upstream = tensors["upstream"].to(memory_format=LAYOUTS[grad_layout])

    def __call__(self) -> dict[str, Tensor]:
        gradients = torch.autograd.grad(self.output, self.leaves, self.upstream, retain_graph=True)
        return dict(zip(LEAVES, gradients, strict=True))


def run(bench: Bench) -> Iterator[Figure]:
    tensors = {name: torch.randn(SHAPE, device=bench.device) for name in ("input", "upstream")}
    tensors |= {name: torch.randn(SHAPE[1], device=bench.device) for name in ("weight", "bias")}
    weft = bench.weft_program("group_norm", tensors | {"groups": torch.tensor(GROUPS)})
    for input_layout, grad_layout in itertools.product(LAYOUTS, repeat=2):
        pair = f"{input_layout}_input/{grad_layout}_grad"
        peer = Backward(tensors, input_layout, grad_layout)
        check_agreement(weft.results(pair), peer(), tolerance=1e-4)
        ours, theirs = partial(weft.median_ms, pair, REPEATS), partial(median_ms, peer, REPEATS)
        yield bench.race(f"group_norm/{pair}", "ms", ours, [theirs])
