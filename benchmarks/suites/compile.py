"""What compile() gains on the U-Net's training step and on a chain of ten pointwise ops.

The peer is the best of PyTorch eager and torch.compile, or where a name ends in "against_uncompiled", weft itself.
"""

import os
import time
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, WeftProgram, check_agreement, median_ms
from torch import Tensor
from unet_model import UNet
from unet_training import LAYOUTS, REPEATS, Training, first_steps, random_batch

CHAIN_ELEMENTS = 1 << 24
CLOSE_ROUNDS = 9  # for margins that are no larger than the noise of a shared machine


def reading(weft: WeftProgram, variant: str, name: str) -> float:
    return float(weft.results(variant)[name])


def unet(bench: Bench) -> Iterator[Figure]:
    model, batch = UNet(), random_batch()
    weft = bench.weft_program("unet", model.state_dict(prefix="model.") | batch)
    peers = [Training(model, batch, layout, "f32") for layout in LAYOUTS]
    expected = first_steps(peers[0])
    for variant in "f32", "f32 compiled":
        check_agreement(weft.results(variant), expected, tolerance=1e-3)

    # One layout will do, as torch.compile chooses its own for convolutions.
    peers.append(Training(model, batch, torch.channels_last, "f32"))
    peers[-1].model.compile()
    start = time.perf_counter()
    loss = peers[-1].step()
    peer_first_ms = 1e3 * (time.perf_counter() - start)
    check_agreement({"first loss": expected["first loss"].detach()}, {"first loss": loss}, tolerance=1e-3)

    compiled, uncompiled = (partial(weft.median_ms, variant, REPEATS) for variant in ("f32 compiled", "f32"))
    yield bench.race("compile/unet", "ms", compiled, [partial(median_ms, peer.step, REPEATS) for peer in peers])
    yield bench.race("compile/unet/against_uncompiled", "ms", compiled, [uncompiled], CLOSE_ROUNDS)

    peaks = [reading(weft, variant, "peak megabytes") for variant in ("f32 compiled", "f32")]
    yield Figure("compile/unet/peak_memory/against_uncompiled", peaks[0], peaks[1], "MB")
    firsts = [partial(reading, weft, variant, "first milliseconds") for variant in ("f32 compiled", "f32")]
    first = bench.race("compile/unet/first_step/against_uncompiled", "ms", firsts[0], firsts[1:])
    yield Figure("compile/unet/first_step", first.weft, round(peer_first_ms), "ms")
    yield first


def chain(x: Tensor, y: Tensor) -> Tensor:
    return torch.abs(torch.relu((x * y + 1) * x - y) * 0.5 + x) * y - 2


def pointwise(bench: Bench) -> Iterator[Figure]:
    x, y = torch.randn(CHAIN_ELEMENTS), torch.randn(CHAIN_ELEMENTS)
    weft = bench.weft_program("compile", {"x": x, "y": y})
    for variant in "pointwise", "pointwise compiled":
        check_agreement(weft.results(variant), {"result": chain(x, y)}, tolerance=1e-6)

    compiled, uncompiled = (partial(weft.median_ms, name, REPEATS) for name in ("pointwise compiled", "pointwise"))
    peers = [partial(median_ms, partial(function, x, y), REPEATS) for function in (chain, torch.compile(chain))]
    yield bench.race("compile/pointwise", "ms", compiled, peers)
    yield bench.race("compile/pointwise/against_uncompiled", "ms", compiled, [uncompiled], CLOSE_ROUNDS)


def run(bench: Bench) -> Iterator[Figure]:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(bench.scratch / "inductor")  # so that its first call is a first call
    torch.compiler.reset()
    yield from unet(bench)
    yield from pointwise(bench)
