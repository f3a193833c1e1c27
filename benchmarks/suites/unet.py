"""One AdamW training step of the example's U-Net, on a batch of 32 images of 28 x 28, in f32 and in bf16."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, median_ms
from unet_model import UNet
from unet_training import LAYOUTS, REPEATS, Mode, Training, first_steps, random_batch


def run(bench: Bench) -> Iterator[Figure]:
    model = UNet().to(bench.device)
    batch = {name: tensor.to(bench.device) for name, tensor in random_batch().items()}
    weft = bench.weft_program("unet", model.state_dict(prefix="model.") | batch)
    peers = [Training(model, batch, layout, "f32") for layout in LAYOUTS]

    # Both sides are timed with cuDNN's TF32, but checked without.
    torch.backends.cudnn.allow_tf32 = False
    expected = first_steps(peers[0])
    check_agreement(weft.results("f32 without tf32"), expected, tolerance=1e-3)
    torch.backends.cudnn.allow_tf32 = True

    timers = [partial(median_ms, peer.step, REPEATS) for peer in peers]
    yield bench.race("unet/f32", "ms", partial(weft.median_ms, "f32", REPEATS), timers)

    if bench.device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        print("Leaving out unet/bf16: on this CPU, PyTorch takes many seconds for each step", file=sys.stderr)
        return

    # Gradients are held to the f32 ones, since PyTorch's own bf16 gradients stray from those by 20% and more.
    rounded = weft.results("bf16")
    check_agreement(rounded, expected, tolerance=3e-2)
    modes: list[Mode] = ["autocast", "all bf16"]
    peers = [Training(model, batch, layout, mode) for mode in modes for layout in LAYOUTS]
    for peer in peers:
        check_agreement(rounded, {"first loss": peer.step(), "second loss": peer.step()}, tolerance=2e-2)

    timers = [partial(median_ms, peer.step, REPEATS) for peer in peers]
    yield bench.race("unet/bf16", "ms", partial(weft.median_ms, "bf16", REPEATS), timers)
