"""Forward and backward of a compiled MLP under DDP, with the graph cut at buckets and without.

Two ranks of one thread share a link of 250 MB/s. The traces are left in the build folder.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement
from torch import Tensor, nn

RANKS, BATCH, WIDTH, DEPTH, REPEATS = 2, 512, 512, 12, 5


def share_overlapped(trace: str) -> float:
    """How much of the time on the link came before backward's last computation ended."""
    events = [event for event in json.loads(trace)["traceEvents"] if event["ph"] == "X"]
    end = max(event["ts"] + event["dur"] for event in events if event["cat"] == "compiled")
    sent = [event for event in events if event["cat"] == "communication"]
    early = sum(max(0.0, min(event["dur"], end - event["ts"])) for event in sent)
    return float(early / sum(event["dur"] for event in sent))


def run(bench: Bench) -> Iterator[Figure]:
    layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(DEPTH))
    batches = torch.randn(RANKS, BATCH, WIDTH)
    x: Tensor = batches
    for layer in layers:
        x = x + nn.functional.gelu(layer(x))
    x.square().mean().backward()
    gradients = {name: parameter.grad for name, parameter in layers.named_parameters("layers")}

    program = bench.weft_program("compile_ddp", layers.state_dict(prefix="model.layers.") | {"batches": batches})
    for variant in ("cuts", "whole"):
        results = program.results(variant)
        check_agreement(results, gradients, tolerance=1e-3)
        trace = results["trace"].numpy().tobytes().decode()
        (bench.build / f"compile-ddp-{variant}.json").write_text(trace)
        print(f"{variant}: {share_overlapped(trace):.0%} of communication is during backward", file=sys.stderr)
    cuts, whole = (partial(program.median_ms, variant, REPEATS) for variant in ("cuts", "whole"))
    yield bench.race("compile/ddp", "ms", cuts, [whole], rounds=3)
