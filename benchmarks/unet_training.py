"""PyTorch's side of a training step of the U-Net, for the suites that time one."""

import copy
from typing import Literal

import torch
from torch import Tensor
from unet_model import UNet

BATCH, SIDE, REPEATS = 32, 28, 10
LAYOUTS = torch.contiguous_format, torch.channels_last
Mode = Literal["f32", "autocast", "all bf16"]


class Training:
    def __init__(self, model: UNet, batch: dict[str, Tensor], layout: torch.memory_format, mode: Mode) -> None:
        dtype = torch.bfloat16 if mode == "all bf16" else torch.float32
        self.autocasts = mode == "autocast"
        self.model = copy.deepcopy(model).to(dtype).to(memory_format=layout)
        self.batch = batch | {name: batch[name].to(dtype, memory_format=layout) for name in ("images", "noise")}
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast(self.batch["images"].device.type, torch.bfloat16, enabled=self.autocasts):
            guess = self.model(self.batch["images"], self.batch["levels"], self.batch["labels"])
            loss = torch.nn.functional.mse_loss(guess, self.batch["noise"])
        loss.backward()
        self.optimizer.step()
        return loss


def random_batch() -> dict[str, Tensor]:
    return {
        "images": torch.randn(BATCH, 1, SIDE, SIDE),
        "noise": torch.randn(BATCH, 1, SIDE, SIDE),
        "levels": torch.randint(1000, (BATCH,)),
        "labels": torch.randint(10, (BATCH,)),
    }


def first_steps(peer: Training) -> dict[str, Tensor]:
    """The first step's loss and gradients, and the second loss, which shows that the optimizers agree too."""
    found = {"first loss": peer.step()}
    found |= {name: parameter.grad for name, parameter in peer.model.named_parameters()}
    return found | {"second loss": peer.step()}
