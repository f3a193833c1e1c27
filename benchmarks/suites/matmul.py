"""f32 products of rows x columns x depth, against the best of OpenBLAS and of oneDNN's matmul and sgemm.

The last two letters say which operands are stored transposed: "nt" is a linear layer's forward pass.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, median_ms
from peer_libraries import OneDnn, available, openblas_sgemm

SQUARE = [(side, side, side, "nn") for side in (128, 256, 512, 1024, 2048)]
TRANSPOSED = [(1024, 1024, 1024, turns) for turns in ("nt", "tn", "tt")] + [(1000, 999, 1001, "nn")]
SKINNY = [
    (1, 4096, 4096, "nt"),
    (1, 4096, 4096, "nn"),
    (16, 4096, 1024, "nt"),
    (16, 4096, 1024, "nn"),
    (128, 3072, 768, "nt"),
    (4096, 16, 1024, "nn"),
    (2048, 2048, 16, "nn"),
    (64, 64, 16384, "tn"),
]
REPEATS = 7


def time_all(actions: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    return {name: median_ms(action, REPEATS) for name, action in actions.items()}


def run(bench: Bench) -> Iterator[Figure]:
    if not available("matmul"):
        return
    onednn = OneDnn()
    libraries = openblas_sgemm, onednn.matmul, onednn.sgemm
    peers: list[dict[str, Callable[[], object]]] = [{} for _ in libraries]
    stored: dict[str, torch.Tensor] = {}
    results, products = {}, {}
    for rows, columns, depth, turns in SQUARE + TRANSPOSED + SKINNY:
        name = f"matmul/{rows}x{columns}x{depth}/{turns}"
        a = torch.randn(rows, depth) if turns[0] == "n" else torch.randn(depth, rows).T
        b = torch.randn(depth, columns) if turns[1] == "n" else torch.randn(columns, depth).T
        stored |= {f"a.{name}": a if turns[0] == "n" else a.T, f"b.{name}": b if turns[1] == "n" else b.T}
        results[name], products[name], expected = torch.empty(rows, columns), rows * columns * depth, a @ b
        for library, actions in zip(libraries, peers, strict=True):
            actions[name] = library(a, b, results[name].zero_())
            actions[name]()
            check_agreement(results, {name: expected}, tolerance=1e-5)

    weft = bench.weft_program("matmul", stored)
    check_agreement(weft.results("results"), results, tolerance=1e-5)
    sides = [partial(time_all, actions) for actions in peers]
    for figure in bench.race_cases("ms", partial(weft.case_times, "times", REPEATS), sides):
        figure.limit = bench.ms_at_peak(products[figure.name])
        yield figure
