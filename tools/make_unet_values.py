"""Usage: tools/python tools/make_unet_values.py

Writes tests/data/unet.safetensors: a small U-Net's inputs, loss and gradients in f64, for tests/examples/, and
unet_attentive.safetensors: the same with linear attention and cross-attention. To keep the files small, the weights
come from a formula that the test repeats, and each gradient is folded into a few sums.
"""

import math
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benchmarks"))

from unet_model import UNet  # noqa: E402

WIDTH, CHANNELS, CLASSES, SHAPE, FOLD = 16, 2, 5, (3, 2, 8, 12), 37
CONTEXT = (3, 7, 10)


def weights(name: str, like: Tensor) -> Tensor:
    at = torch.arange(like.numel()) + sum(name.encode())
    return ((at * at % 10007).double() / 5003 - 1).view(like.shape) / math.sqrt(like[0].numel())


def folded(gradient: Tensor) -> Tensor:
    """Sum k holds every element whose row-major position is k modulo FOLD."""
    return gradient.new_zeros(FOLD).index_add(0, torch.arange(gradient.numel()) % FOLD, gradient.flatten())


def values_of(model: UNet, **context: Tensor) -> dict[str, Tensor]:
    model.double().load_state_dict({name: weights(name, value) for name, value in model.state_dict().items()})
    images, noise = torch.randn(SHAPE), torch.randn(SHAPE)
    levels, labels = torch.tensor([0, 37, 999]), torch.tensor([4, 1, 4])
    given = [value.double() if value.is_floating_point() else value for value in context.values()]
    loss = torch.nn.functional.mse_loss(model(images.double(), levels, labels, *given), noise.double())
    loss.backward()
    values = {"images": images, "noise": noise, "levels": levels, "labels": labels, "loss": loss.detach()}
    return values | context | {name: folded(parameter.grad) for name, parameter in model.named_parameters()}


def main() -> None:
    torch.manual_seed(0)
    save_file(values_of(UNet(WIDTH, CHANNELS, CLASSES)), ROOT / "tests/data/unet.safetensors")

    model = UNet(WIDTH, CHANNELS, CLASSES)
    model.add_linear_attention()
    model.add_cross_attention(CONTEXT[2])
    visible = torch.arange(CONTEXT[1]) < torch.tensor([[7], [2], [5]])
    values = values_of(model, context=torch.randn(CONTEXT), visible=visible)
    save_file(values, ROOT / "tests/data/unet_attentive.safetensors")


if __name__ == "__main__":
    main()
