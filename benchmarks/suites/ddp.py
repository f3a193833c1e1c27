"""One AdamW step of the example's U-Net on 2 ranks, each with one thread and 32 images: over MPI, and over gloo.

`ddp/unet-slowdown` is that time over the time of one process with one thread and 32 images. Its inverse is the scaling
efficiency. `ddp/unet-compiled` runs weft's model through compile(), against the same eager peer.
"""

import dataclasses
import multiprocessing
import os
import sys
from collections.abc import Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from harness import ROOT, Bench, Figure, check_agreement, median_ms
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from unet_model import UNet
from unet_training import BATCH, LAYOUTS, REPEATS, SIDE, Training

RANKS = 2


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def peer_rank(rank: int, scratch: Path, orders: Connection) -> None:
    """Saves the results of two steps, and then times whichever of its trainings it is asked to."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{scratch}/ddp-store", world_size=RANKS, rank=rank)
    inputs, model = load_file(scratch / "ddp.safetensors"), UNet()
    model.load_state_dict(part(inputs, "model."))
    trainings = {
        (together, number): Training(model, part(inputs, f"batch{rank}."), layout, "f32")
        for together in (False, True)
        for number, layout in enumerate(LAYOUTS)
    }
    checked = trainings[True, 0]
    parameters = dict(checked.model.named_parameters())
    for (together, _), training in trainings.items():
        if together:
            training.model = DistributedDataParallel(training.model, gradient_as_bucket_view=True)

    results = {"first loss": checked.step().detach()}
    results |= {name: parameter.grad.clone() for name, parameter in parameters.items()}
    results["second loss"] = checked.step().detach()
    save_file(results, scratch / f"ddp-peer{rank}.safetensors")
    orders.send(0.0)
    while order := orders.recv():
        orders.send(median_ms(trainings[order].step, REPEATS))
    torch.distributed.destroy_process_group()


class Peers:
    """PyTorch's ranks, which sleep between their turns."""

    def __init__(self, scratch: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipes = []
        for rank in range(RANKS):
            ours, theirs = context.Pipe()
            context.Process(target=peer_rank, args=(rank, scratch, theirs), daemon=True).start()
            theirs.close()
            self.pipes.append(ours)
        for pipe in self.pipes:
            pipe.recv()

    def median_ms(self, together: bool, layout: int) -> float:
        pipes = self.pipes if together else self.pipes[:1]
        for pipe in pipes:
            pipe.send((together, layout))
        first, *_ = [pipe.recv() for pipe in pipes]
        return float(first)

    def stop(self) -> None:
        for pipe in self.pipes:
            pipe.send(None)


def run(bench: Bench) -> Iterator[Figure]:
    inputs = UNet().state_dict(prefix="model.")
    for rank in range(RANKS):
        inputs[f"batch{rank}.images"] = torch.randn(BATCH, 1, SIDE, SIDE)
        inputs[f"batch{rank}.noise"] = torch.randn(BATCH, 1, SIDE, SIDE)
        inputs[f"batch{rank}.levels"] = torch.randint(1000, (BATCH,))
        inputs[f"batch{rank}.labels"] = torch.randint(10, (BATCH,))
    alone = dataclasses.replace(bench, threads=1).weft_program("ddp", inputs)
    together = dataclasses.replace(alone, command=[ROOT / "tools/launch", str(RANKS), *alone.command])
    peers = Peers(bench.scratch)
    for variant in "ddp", "compiled":
        check_agreement(together.results(variant), load_file(bench.scratch / "ddp-peer0.safetensors"), tolerance=1e-3)

    sides = [partial(alone.median_ms, "alone", REPEATS), partial(together.median_ms, "ddp", REPEATS)]
    sides.append(partial(together.median_ms, "compiled", REPEATS))
    sides += [partial(peers.median_ms, ranks, layout) for layout in range(len(LAYOUTS)) for ranks in (False, True)]
    one, two, compiled, *theirs = bench.medians(sides)
    peers.stop()
    peer_one, peer_two = min(theirs[0::2]), min(theirs[1::2])
    print(f"One rank: weft {one:.1f} ms, PyTorch {peer_one:.1f} ms", file=sys.stderr)
    print(f"Scaling efficiency: weft {one / two:.1%}, PyTorch {peer_one / peer_two:.1%}", file=sys.stderr)
    yield Figure("ddp/unet", two, peer_two, "ms")
    yield Figure("ddp/unet-compiled", compiled, peer_two, "ms")
    yield Figure("ddp/unet-slowdown", round(two / one, 3), round(peer_two / peer_one, 3), "x")
