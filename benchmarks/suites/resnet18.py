"""One SGD training step of ResNet-18, on a batch of 16 images of 224 x 224, in f32 and in bf16.

The peer is torchvision's model in the better of both layouts. torch.compile makes it slower: see docs/moco.md.
"""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Disagreement, Figure, check_agreement, has_bf16, median_ms, products_in
from torch import Tensor, nn
from torchvision.models import resnet18
from unet_training import LAYOUTS, Mode

BATCH, SIDE, REPEATS, ROUNDS = 16, 224, 2, 3


class Training:
    def __init__(self, model: nn.Module, batch: dict[str, Tensor], layout: torch.memory_format, mode: Mode) -> None:
        dtype = torch.bfloat16 if mode == "all bf16" else torch.float32
        self.autocasts = mode == "autocast"
        self.model = copy.deepcopy(model).to(dtype).to(memory_format=layout)
        self.images, self.labels = batch["images"].to(dtype, memory_format=layout), batch["labels"]
        fused = mode != "all bf16"  # PyTorch 2.13's fused SGD leaves most of a bf16 parameter as it was
        self.optimizer = torch.optim.SGD(self.model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=fused)

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocasts):
            loss = nn.functional.cross_entropy(self.model(self.images).float(), self.labels)
        loss.backward()
        self.optimizer.step()
        return loss


def gradients(peer: Training) -> dict[str, Tensor]:
    peer.step()
    return {name: parameter.grad for name, parameter in peer.model.named_parameters()}


def distance(got: Tensor, wanted: Tensor) -> float:
    """By norms, since single elements jump where rounding flips a ReLU or a pool's choice."""
    return float((got - wanted).norm() / wanted.norm())


def check_gradients(got: dict[str, Tensor], expected: dict[str, Tensor], tolerance: float) -> None:
    for name, wanted in expected.items():
        if not (error := distance(got[name], wanted)) <= tolerance:
            raise Disagreement(f"weft's gradient of '{name}' is off by {error:.1e}, expected at most {tolerance:.1e}")


def run(bench: Bench) -> Iterator[Figure]:
    model = resnet18()
    batch = {"images": torch.randn(BATCH, 3, SIDE, SIDE), "labels": torch.randint(1000, (BATCH,))}
    weft = bench.weft_program("resnet18", model.state_dict(prefix="model.") | batch)
    training = partial(Training, model, batch)
    products = products_in(training(torch.channels_last, "f32").step)
    expected = gradients(training(torch.channels_last, "f32"))

    def race(name: str, element: str, modes: list[Mode], tolerance: float, gradient_tolerance: float) -> Figure:
        results = weft.results(element)
        check_gradients(results, expected, gradient_tolerance)
        peers = [training(layout, mode) for mode in modes for layout in LAYOUTS]
        for peer in peers:
            check_agreement(results, {"first loss": peer.step(), "second loss": peer.step()}, tolerance)
        timers = [partial(median_ms, peer.step, REPEATS, warm_up=0) for peer in peers]
        ours = partial(weft.median_ms, element, REPEATS)
        return bench.race(name, "ms", ours, timers, ROUNDS, bench.ms_at_peak(products, element))

    yield race("resnet18/train", "f32", ["f32"], tolerance=1e-3, gradient_tolerance=2e-2)

    if not has_bf16("resnet18/train/bf16"):
        return
    # In bf16 the gradients of an untrained ResNet stray far from f32's. weft's may stray as far as autocast's do.
    rounded = gradients(training(torch.channels_last, "autocast"))
    worst = max(distance(rounded[name], wanted) for name, wanted in expected.items())
    yield race("resnet18/train/bf16", "bf16", ["autocast", "all bf16"], tolerance=2e-2, gradient_tolerance=worst)
