"""GroupNorm through autograd, in f32 and bf16: forward for each layout, and backward for each pair of layouts.

A figure is named group_norm/SHAPE/ELEMENT/CASE, or just group_norm/CASE for the first shape in f32. In those that end
in against_add, the peer is weft's own elementwise add, and weft's time is that of the slower pair.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from harness import Bench, Figure, WeftProgram, check_agreement, median_ms
from torch import Tensor

GROUPS = {(4, 256, 64, 64): 8, (32, 64, 28, 28): 8, (2, 320, 64, 64): 32, (32, 128, 7, 7): 8, (1, 256, 64, 64): 8}
ELEMENTS = {"f32": (torch.float32, 1e-4), "bf16": (torch.bfloat16, 2e-2)}
LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
LEAVES = ("input", "weight", "bias")

Case = Callable[[], dict[str, Tensor]]


def peer_cases(tensors: dict[str, Tensor], groups: int, element: str, input_layout: str) -> dict[str, Case]:
    x, weight, bias, upstream = (tensors[name].detach().to(ELEMENTS[element][0]) for name in (*LEAVES, "upstream"))
    leaves = [leaf.requires_grad_() for leaf in (x.to(memory_format=LAYOUTS[input_layout]), weight, bias)]

    def forward() -> dict[str, Tensor]:
        return {"output": torch.nn.functional.group_norm(leaves[0], groups, *leaves[1:])}

    def backward(output: Tensor, seed: Tensor) -> dict[str, Tensor]:
        return dict(zip(LEAVES, torch.autograd.grad(output, leaves, seed, retain_graph=True), strict=True))

    cases: dict[str, Case] = {"forward": forward}
    for name, layout in LAYOUTS.items():
        cases[f"{name}_grad"] = partial(backward, forward()["output"], upstream.to(memory_format=layout))
    return {f"{element}/{input_layout}_input/{name}": case for name, case in cases.items()}


def check(weft: WeftProgram, cases: dict[str, Case]) -> None:
    got = weft.results("checked")
    for name, case in cases.items():
        expected = {f"{name}/{part}": tensor.float() for part, tensor in case().items()}
        check_agreement(got, expected, tolerance=ELEMENTS[name.split("/")[0]][1])


def race_shape(bench: Bench, shape: tuple[int, ...], groups: int) -> Iterator[Figure]:
    tensors = {name: torch.randn(shape, device=bench.device) for name in ("input", "upstream")}
    tensors |= {name: torch.randn(shape[1], device=bench.device) for name in ("weight", "bias")}
    weft = bench.weft_program("group_norm", tensors | {"groups": torch.tensor(groups)})
    cases: dict[str, Case] = {}
    for element, layout in itertools.product(ELEMENTS, LAYOUTS):
        cases |= peer_cases(tensors, groups, element, layout)
    check(weft, cases)
    repeats = max(15, 30_000_000 // tensors["input"].numel())

    def peer_times() -> dict[str, float]:
        adds = {f"{element}/add": float("inf") for element in ELEMENTS}  # so that weft's are kept
        return {name: median_ms(case, repeats) for name, case in cases.items()} | adds

    raced = {
        figure.name: figure
        for figure in bench.race_cases("ms", partial(weft.case_times, "timed", repeats), [peer_times])
    }
    for element, (dtype, _) in ELEMENTS.items():
        size = tensors["input"].numel() * dtype.itemsize
        forward_limit, backward_limit = bench.ms_to_copy(2 * size), bench.ms_to_copy(3 * size)
        for name in cases:
            if name.startswith(element):
                yield replace(raced[name], limit=forward_limit if name.endswith("forward") else backward_limit)
        for kind, grads in (("agreeing", list(LAYOUTS)), ("differing", list(reversed(LAYOUTS)))):
            slower = max(raced[f"{element}/{x}_input/{g}_grad"].weft for x, g in zip(LAYOUTS, grads, strict=True))
            yield Figure(f"{element}/{kind}/against_add", slower, raced[f"{element}/add"].weft, "ms")


def run(bench: Bench) -> Iterator[Figure]:
    for k, (shape, groups) in enumerate(GROUPS.items()):
        for figure in race_shape(bench, shape, groups):
            is_headline = k == 0 and figure.name.startswith("f32/")
            name = figure.name.removeprefix("f32/") if is_headline else f"{'x'.join(map(str, shape))}/{figure.name}"
            yield replace(figure, name=f"group_norm/{name}")
