"""One AdamW training step of the example's U-Net, on a batch of 32 images of 28 x 28, in f32 and in bf16.

On the CPU weft is compiled, and PyTorch has the best of both layouts and torch.compile. In ".../eager", and on a GPU,
neither side is compiled.
"""

from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, has_bf16, median_ms, products_in
from unet_model import UNet
from unet_training import LAYOUTS, REPEATS, Mode, Training, first_steps, random_batch


def run(bench: Bench) -> Iterator[Figure]:
    model = UNet().to(bench.device)
    batch = {name: tensor.to(bench.device) for name, tensor in random_batch().items()}
    weft = bench.weft_program("unet", model.state_dict(prefix="model.") | batch)
    products = products_in(Training(model, batch, LAYOUTS[0], "f32").step)

    # Both sides are timed with cuDNN's TF32, but checked without.
    torch.backends.cudnn.allow_tf32 = False
    expected = first_steps(Training(model, batch, LAYOUTS[0], "f32"))
    check_agreement(weft.results("f32 without tf32"), expected, tolerance=1e-3)
    torch.backends.cudnn.allow_tf32 = True

    def race(element: str, modes: list[Mode], tolerance: float) -> Iterator[Figure]:
        variants = [element, f"{element} compiled"] if bench.device == "cpu" else [element]
        eager = [Training(model, batch, layout, mode) for mode in modes for layout in LAYOUTS]
        # One layout will do, as torch.compile chooses its own for convolutions. In bf16 it is no peer: it is slower
        # than eager PyTorch, and its second loss is a third lower.
        compiles = bench.device == "cpu" and element == "f32"
        compiled = [Training(model, batch, torch.channels_last, "f32")] if compiles else []
        for peer in compiled:
            peer.model.compile()
        # Gradients are held to the f32 ones, since PyTorch's own bf16 gradients stray from those by 20% and more.
        results = [weft.results(variant) for variant in variants]
        for result in results:
            check_agreement(result, expected, tolerance)
        for peer in eager + compiled:
            losses = {"first loss": peer.step(), "second loss": peer.step()}
            check_agreement(results[0], losses, min(tolerance, 2e-2))

        ours = [partial(weft.median_ms, variant, REPEATS) for variant in variants]
        times = bench.medians([*ours, *(partial(median_ms, peer.step, REPEATS, 1) for peer in eager + compiled)])
        theirs, limit = times[len(ours) :], bench.ms_at_peak(products, element)
        yield Figure(f"unet/{element}", times[len(ours) - 1], min(theirs), "ms", limit)
        if len(ours) > 1:
            yield Figure(f"unet/{element}/eager", times[0], min(theirs[: len(eager)]), "ms", limit)

    yield from race("f32", ["f32"], tolerance=1e-3 if bench.device == "cpu" else 2e-2)
    if bench.device == "cpu" and not has_bf16("unet/bf16"):
        return
    yield from race("bf16", ["autocast", "all bf16"], tolerance=3e-2)
