"""Every row of the op table in tests/ops/table, in f32: small and large, in both layouts, forward and backward.

Each family gives its geometric mean at each size, and each case that is more than 1.5x behind gives a figure of its
own. All the cases are left in ops.tsv in the build folder. PyTorch is called from Python, which adds a microsecond or
so to each op; the overhead suite compares with libtorch. Backward fills the leaves' gradients, on both sides.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from harness import ROOT, Bench, Disagreement, Figure, WeftProgram, median_ms
from torch import Tensor

sys.path.append(str(ROOT / "tools"))
from op_values import REAL, SPECIAL, STORED, WHOLE, make_input

FAMILIES = sorted(path.stem for path in STORED.glob("*.txt"))
FURTHEST_BEHIND, TOLERANCE = 1.5, 1e-3
# As in ops.cpp.
SAMPLE_SIZE, MILLISECONDS_A_TIMING, FEWEST_REPEATS, MOST_REPEATS = 2000, 2, 3, 50


def time_briefly(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    once = 1e3 * (time.perf_counter() - start)
    return median_ms(action, int(min(max(MILLISECONDS_A_TIMING / once, FEWEST_REPEATS), MOST_REPEATS)))


def channels_last(x: Tensor) -> Tensor:
    """At any rank, as in weft."""
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x


def is_channels_last(x: Tensor) -> bool:
    return x.dim() > 2 and not x.is_contiguous() and x.movedim(1, -1).is_contiguous()


def check_sample(name: str, got: Tensor | None, result: Tensor) -> None:
    """See sample_of in ops.cpp. Errors are relative to the largest finite value, or to 1."""
    wanted = result.detach().flatten()[:: result.numel() // SAMPLE_SIZE | 1].double()
    if got is None or len(got) != result.dim() + len(wanted) or got[: result.dim()].tolist() != list(result.shape):
        raise Disagreement(f"weft gave no '{name}' of shape {list(result.shape)}")
    largest = max([1.0, *wanted.nan_to_num(0, 0, 0).abs().tolist()])
    if not torch.allclose(got[result.dim() :], wanted, rtol=0, atol=TOLERANCE * largest, equal_nan=True):
        raise Disagreement(f"weft's '{name}' is off by more than {TOLERANCE:.0e}")


class Case:
    """PyTorch's side of one row, at one size and in one layout."""

    def __init__(self, name: str, function: Callable[..., Any], inputs: list[Tensor], kinds: list[int]) -> None:
        self.name, self.function, self.inputs = name, function, inputs
        self.tracked = [kind in (REAL, WHOLE) and SPECIAL not in kinds for kind in kinds]

    def times(self, noise: Tensor, weft: Mapping[str, Tensor]) -> dict[str, float]:
        """Also checks weft's samples. Where PyTorch refuses a layout, it has to copy the inputs first."""
        try:
            return self.times_as_given(noise, weft)
        except RuntimeError:
            function = self.function
            self.function = lambda *inputs: function(*(x.contiguous() for x in inputs))
            return self.times_as_given(noise, weft)

    def times_as_given(self, noise: Tensor, weft: Mapping[str, Tensor]) -> dict[str, float]:
        times = {f"{self.name}/forward": time_briefly(lambda: self.function(*self.inputs))}
        inputs = [x.detach().requires_grad_(tracked) for x, tracked in zip(self.inputs, self.tracked, strict=True)]
        given = self.function(*inputs)
        results = [given] if isinstance(given, Tensor) else list(given)
        leaves, roots = [x for x in inputs if x.requires_grad], [y for y in results if y.requires_grad]
        rows = [noise.repeat(y.numel() // len(noise) + 1)[: y.numel()].view(y.shape) for y in roots]
        seeds = [
            channels_last(values) if is_channels_last(y) else values for y, values in zip(roots, rows, strict=True)
        ]

        def backward() -> None:
            for leaf in leaves:
                leaf.grad = None
            torch.autograd.backward(roots, seeds, retain_graph=True)

        if roots:
            times[f"{self.name}/backward"] = time_briefly(backward)
            results += [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        for k, result in enumerate(results):
            check_sample(f"{self.name}/{k}", weft.get(f"{self.name}/{k}"), result)
        return times


def cases_of(line: str) -> Iterator[Case]:
    """From a line of export_case, in stored.hpp."""
    key, expression, seed, sizes, *descriptions = line.split("\t")
    made = [make_input(description, int(seed) * 16 + k) for k, description in enumerate(descriptions)]
    kinds, inputs = [kind for kind, _ in made], [x.float() if x.is_floating_point() else x for _, x in made]
    names = {"torch": torch, "F": torch.nn.functional} | {entry[0]: int(entry[2:]) for entry in sizes.split()}
    function = eval(f"lambda {', '.join('abcdefgh'[: len(inputs)])}: {expression}", names)
    yield Case(f"{key}/contiguous", function, inputs, kinds)
    if any(x.dim() > 2 for x in inputs):
        yield Case(f"{key}/channels_last", function, [channels_last(x) for x in inputs], kinds)


def race_family(family: str, weft: WeftProgram, noise: Tensor, rounds: int) -> list[Figure]:
    """The timings are brief, so each side keeps its best round."""
    cases: list[Case] = []
    times: dict[str, list[tuple[float, float]]] = {}
    for _ in range(rounds):
        time.sleep(0.25)  # as in Bench.medians
        results = weft.results(family)
        lines = bytes(results["listing"].tolist()).decode().splitlines()
        cases = cases or [case for line in lines for case in cases_of(line)]
        for case in cases:
            for name, theirs in case.times(noise, results).items():
                times.setdefault(name, []).append((float(results[name]), theirs))
    return [
        Figure(f"ops/{family}/{name}", 1e3 * min(ours for ours, _ in both), 1e3 * min(peer for _, peer in both), "us")
        for name, both in times.items()
    ]


def run(bench: Bench) -> Iterator[Figure]:
    noise = torch.rand(1009) * 2 - 1
    weft = bench.weft_program("ops", {"noise": noise})
    with warnings.catch_warnings(), (bench.build / "ops.tsv").open("w") as listing:
        warnings.simplefilter("ignore")
        for family in FAMILIES:
            figures = race_family(family, weft, noise, bench.rounds or 2)
            listing.writelines(f"{figure.name}\t{figure.weft:.2f}\t{figure.peer:.2f}\n" for figure in figures)
            for size in ("small", "large"):
                chosen = [figure for figure in figures if f"/{size}/" in figure.name]
                ours, theirs = [figure.weft for figure in chosen], [figure.peer for figure in chosen]
                mean = statistics.geometric_mean
                yield Figure(f"ops/{family}/{size}", mean(ours), mean(theirs), "us")
            yield from (figure for figure in figures if figure.weft > FURTHEST_BEHIND * figure.peer)
