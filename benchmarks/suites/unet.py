"""One AdamW training step of the example's U-Net, on a batch of 32 images of 28 x 28."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from harness import Bench, Figure, check_agreement, median_ms
from torch import Tensor
from unet_model import UNet

BATCH, SIDE, REPEATS = 32, 28, 10


class Training:
    def __init__(self, model: UNet, batch: dict[str, Tensor], layout: torch.memory_format) -> None:
        self.model = copy.deepcopy(model).to(memory_format=layout)
        self.batch = batch | {"images": batch["images"].to(memory_format=layout)}
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        guess = self.model(self.batch["images"], self.batch["levels"], self.batch["labels"])
        loss = torch.nn.functional.mse_loss(guess, self.batch["noise"])
        loss.backward()
        self.optimizer.step()
        return loss


def run(bench: Bench) -> Iterator[Figure]:
    model = UNet()
    batch = {
        "images": torch.randn(BATCH, 1, SIDE, SIDE),
        "noise": torch.randn(BATCH, 1, SIDE, SIDE),
        "levels": torch.randint(1000, (BATCH,)),
        "labels": torch.randint(10, (BATCH,)),
    }
    weft = bench.weft_program("unet", model.state_dict(prefix="model.") | batch)
    peers = [Training(model, batch, layout) for layout in (torch.contiguous_format, torch.channels_last)]

    # The second loss shows that the optimizers agree too.
    expected = {"first loss": peers[0].step()}
    expected |= {name: parameter.grad for name, parameter in peers[0].model.named_parameters()}
    expected["second loss"] = peers[0].step()
    check_agreement(weft.results("f32"), expected, tolerance=1e-3)

    timers = [partial(median_ms, peer.step, REPEATS) for peer in peers]
    yield bench.race("unet/f32", "ms", partial(weft.median_ms, "f32", REPEATS), timers)
