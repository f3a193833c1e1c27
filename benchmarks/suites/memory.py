"""The most bytes of tensors that are alive during a steady f32 step of the U-Net, with weights and optimizer state.

weft is compiled, and PyTorch has the least of both layouts and torch.compile. In ".../eager" neither side is compiled.
"""

import sys
from collections.abc import Iterator
from itertools import accumulate

import torch
from harness import Bench, Figure, check_agreement
from torch.profiler import profile
from unet_model import UNet
from unet_training import LAYOUTS, REPEATS, Training, first_steps, random_batch


def peak_megabytes(peer: Training) -> float:
    peer.step()
    peer.optimizer.zero_grad()
    state = [value for values in peer.optimizer.state.values() for value in values.values()]
    resident = sum(tensor.nbytes for tensor in (*peer.model.parameters(), *peer.batch.values(), *state))
    with profile(profile_memory=True) as recording:
        peer.step()
    events = [event for event in recording.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return float(resident + max(accumulate(changes))) / 1e6


def run(bench: Bench) -> Iterator[Figure]:
    model, batch = UNet(), random_batch()
    weft = bench.weft_program("unet", model.state_dict(prefix="model.") | batch)
    peers = [Training(model, batch, layout, "f32") for layout in (*LAYOUTS, torch.channels_last)]
    peers[-1].model.compile()
    expected = first_steps(peers[0])
    theirs = [peak_megabytes(peer) for peer in peers]
    for name, variant, peer in ("memory/unet", "f32 compiled", theirs), ("memory/unet/eager", "f32", theirs[:-1]):
        results = weft.results(variant, REPEATS)
        check_agreement(results, expected, tolerance=1e-3)
        print(f"{name}: a steady step asks the system for {results['system allocations']:.0f} blocks", file=sys.stderr)
        yield Figure(name, round(float(results["peak megabytes"]), 1), round(min(peer), 1), "MB")
