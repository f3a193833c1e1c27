"""Whether a training step's cost grows no faster than its work. The peer is weft itself, on a small case.

batch        the U-Net on 160 images, against 16
image_area   the U-Net on images of 88 x 88, against 28 x 28
transformer  an encoder layer on 1,280 tokens, against 128
lstm         an LSTM on 500 steps, against 50
threads      the U-Net on all the threads, against one: here the speed-up is what the threads gain

Elsewhere the small case is scaled by the ratio of the products for time, and of the input for memory, so a speed-up of
1 is growth in step with the work.
"""

from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, products_in
from unet_model import UNet

REPEATS, ROUNDS = 3, 3
WIDTH = 256  # as in scaling.cpp


def unet_products(side: int) -> float:
    one = torch.zeros(1, dtype=torch.long)
    return products_in(lambda: UNet()(torch.zeros(1, 1, side, side), one, one))


def encoder_products(tokens: int) -> float:
    return tokens * (12 * WIDTH + 2 * tokens) * WIDTH


def run(bench: Bench) -> Iterator[Figure]:
    weft = bench.weft_program("scaling", {"unused": torch.zeros(1)})
    for name, small, large, more_work, more_input in (
        ("batch", "unet 16 28", "unet 160 28", 10, 10),
        ("image_area", "unet 16 28", "unet 16 88", unet_products(88) / unet_products(28), (88 / 28) ** 2),
        ("transformer", "transformer 4 128", "transformer 4 1280", encoder_products(1280) / encoder_products(128), 10),
        ("lstm", "lstm 16 50", "lstm 16 500", 10, 10),
    ):
        times = bench.medians([partial(weft.median_ms, variant, REPEATS) for variant in (large, small)], ROUNDS)
        yield Figure(f"scaling/{name}/time", times[0], round(times[1] * more_work, 4), "ms")
        peaks = [float(weft.results(variant)["step megabytes"]) for variant in (large, small)]
        yield Figure(f"scaling/{name}/memory", round(peaks[0], 1), round(peaks[1] * more_input, 1), "MB")
    sides = [partial(weft.median_ms, variant, 2 * REPEATS) for variant in ("unet 32 28", "unet 32 28 alone")]
    yield bench.race("scaling/threads", "ms", sides[0], sides[1:])
