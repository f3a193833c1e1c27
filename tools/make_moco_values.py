"""Usage: tools/python tools/make_moco_values.py

Writes tests/data/moco.safetensors, for tests/examples/: three SGD steps of a tiny MoCo, on one rank and on two, and
some views of images. They are worked out in f64 and stored in f32.
"""

import copy
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.func import functional_call

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benchmarks"))

from moco_model import Encoder, MoCo, ResNet  # noqa: E402
from moco_recipe import DICE_PER_VIEW, augment  # noqa: E402
from weft_random import Generator  # noqa: E402

STEPS, BATCH, FEATURES, QUEUE_SIZE = 3, 8, 5, 20  # the queue wraps in the middle of a batch


def on_ranks(encoder: Encoder, images: Tensor, ranks: int) -> Tensor:
    """Each rank's share is a batch of its own. Under DDP, only rank 0's running statistics last."""
    first, *others = images.chunk(ranks)
    spare = {name: buffer.clone() for name, buffer in encoder.named_buffers()}
    return torch.cat([encoder(first), *(functional_call(encoder, copy.deepcopy(spare), x) for x in others)])


def training(model: MoCo, images: Tensor, ranks: int) -> dict[str, Tensor]:
    optimizer = torch.optim.SGD(model.encoder_q.parameters(), lr=0.05)
    losses = []
    for step in range(STEPS):
        query_images, key_images = images.roll(step, 1)
        order = Generator(step).randperm(BATCH)  # the test seeds rank 0 so
        model.follow()
        keys = on_ranks(model.encoder_k, key_images[order], ranks)[order.argsort()]
        losses.append(model.contrast(on_ranks(model.encoder_q, query_images, ranks), keys).view(ranks, -1).mean(1))
        optimizer.zero_grad()
        losses[-1].mean().backward()
        optimizer.step()
    found = {"losses": torch.stack(losses)} | model.state_dict(prefix="state.")
    found |= {f"gradient.{name}": parameter.grad for name, parameter in model.encoder_q.named_parameters()}
    return {f"{ranks}.{name}": value for name, value in found.items()}


def main() -> None:
    torch.manual_seed(0)
    encoder = Encoder(ResNet(2, 3, [1, 1], small_images=False), FEATURES)
    model = MoCo(encoder, torch.randn(FEATURES, QUEUE_SIZE), momentum=0.7).double()
    images = torch.randn(2, BATCH, 2, 10, 13).double()
    values = {"images": images} | model.state_dict(prefix="first.")
    for ranks in 1, 2:
        values |= training(copy.deepcopy(model), images, ranks)

    grey, dice = torch.rand(6, 1, 5, 7).double(), torch.rand(6, DICE_PER_VIEW).double()
    values |= {"grey": grey, "dice": dice, "views": augment(grey, dice)}
    stored = {name: value.detach().float() if value.is_floating_point() else value for name, value in values.items()}
    save_file(stored, ROOT / "tests/data/moco.safetensors")


if __name__ == "__main__":
    main()
