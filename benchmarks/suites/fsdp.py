"""The most tensor memory that any of 4 MPI ranks holds, from the making of a model to its third AdamW step.

The model is 24 Linear(1024, 1024) layers, 96 MiB, with 8 samples a rank. The peer is weft's own DDP, not PyTorch.
"""

import dataclasses
import sys
from collections.abc import Iterator

from harness import Bench, Figure, check_agreement

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
TARGET = 0.4


def run(bench: Bench) -> Iterator[Figure]:
    program = dataclasses.replace(bench, threads=1).weft_program("fsdp", {})
    program = dataclasses.replace(program, command=[*MPIRUN, *program.command])
    sharded, replicated = program.results("fsdp"), program.results("ddp")
    check_agreement(sharded, {"losses": replicated["losses"]}, tolerance=1e-4)
    ours, peer = (int(results["peak bytes"]) / 1e6 for results in (sharded, replicated))
    print(f"FSDP peaks at {ours / peer:.3f} of weft's DDP, which is the peer here. Target: {TARGET}", file=sys.stderr)
    yield Figure("fsdp/memory", round(ours, 3), round(peer, 3), "MB")
