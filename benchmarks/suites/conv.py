"""The three passes of each distinct convolution of the U-Net and of ResNet-18, in f32, against oneDNN.

oneDNN has all its operands in the formats that it likes beforehand. weft has channels-last images, and packs the weight
in every call. The first layers have no input gradient, as in training.
"""

from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, median_ms
from peer_libraries import OneDnn, available

# Input channels, output channels, the input's side, the kernel's side and the stride.
UNET = [
    (1, 32, 28, 3, 1),
    (32, 32, 28, 3, 1),
    (32, 64, 28, 4, 2),
    (64, 64, 14, 3, 1),
    (64, 128, 14, 4, 2),
    (128, 128, 7, 3, 1),
    (128, 64, 14, 3, 1),
    (128, 64, 14, 1, 1),
    (64, 32, 28, 3, 1),
    (64, 32, 28, 1, 1),
    (32, 1, 28, 1, 1),
]
RESNET = [(3, 64, 224, 7, 2), (64, 64, 56, 3, 1)] + [
    layer
    for width, side in ((64, 56), (128, 28), (256, 14))
    for layer in (
        (width, 2 * width, side, 3, 2),
        (width, 2 * width, side, 1, 2),
        (2 * width, 2 * width, side // 2, 3, 1),
    )
]
REPEATS = 5


def run(bench: Bench) -> Iterator[Figure]:
    if not available("conv"):
        return
    onednn = OneDnn()
    stored: dict[str, torch.Tensor] = {}
    actions, expected, products = {}, {}, {}
    for model, batch, layers in ("unet", 32, UNET), ("resnet18", 16, RESNET):
        for inputs, outputs, side, kernel, stride in layers:
            name = f"conv/{model}/{inputs}to{outputs}-{side}x{side}-k{kernel}s{stride}"
            x, weight = torch.randn(batch, inputs, side, side), torch.randn(outputs, inputs, kernel, kernel)
            grad = torch.randn(batch, outputs, side // stride, side // stride)
            stored |= {f"x.{name}": x, f"weight.{name}": weight, f"grad.{name}": grad}
            for direction in ("forward", "input", "weight") if inputs > 3 else ("forward", "weight"):
                case = f"{name}/{direction}"
                actions[case], expected[case] = onednn.convolution(
                    direction, x, weight, grad, stride, (kernel - 1) // 2
                )
                products[case] = grad.numel() * weight[0].numel()

    def peer() -> dict[str, float]:
        return {case: median_ms(action, REPEATS, warm_up=1) for case, action in actions.items()}

    weft = bench.weft_program("conv", stored)
    check_agreement(weft.results("results"), expected, tolerance=1e-4)
    for figure in bench.race_cases("ms", partial(weft.case_times, "times", REPEATS), [peer]):
        figure.limit = bench.ms_at_peak(products[figure.name])
        yield figure
