"""Stores PyTorch's side of the tests of layers, optimizers and files in tests/data.

tools/python tools/make_module_values.py
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, optim

DATA = Path(__file__).resolve().parent.parent / "tests" / "data"


def layer_values() -> dict[str, Tensor]:
    """For each model: its state, an input, and the outputs and state after two calls in training and one in eval."""
    activations = [nn.ReLU(), nn.ReLU6(), nn.SiLU(), nn.Mish(), nn.SELU(), nn.Sigmoid(), nn.LogSigmoid(), nn.Tanh()]
    activations += [nn.Hardsigmoid(), nn.Hardswish(), nn.GELU("tanh"), nn.LeakyReLU(0.2), nn.ELU(0.5)]
    activations += [nn.Softplus(2, 3), nn.Hardtanh(-2, 3), nn.GLU(), nn.Softmax(0), nn.LogSoftmax(-1)]
    models: dict[str, tuple[nn.Module, Tensor]] = {
        "images": (
            nn.Sequential(
                nn.Conv2d(2, 4, (3, 2), stride=(1, 2), padding=1, dilation=(2, 1), groups=2),
                nn.BatchNorm2d(4, eps=0.01, momentum=0.3),
                nn.Sequential(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2, bias=False), nn.GroupNorm(3, 6, 0.1)),
                nn.MaxPool2d(3, 2, 1),
                nn.InstanceNorm2d(6, affine=True, track_running_stats=True),
                nn.Upsample(scale_factor=2),
                nn.AvgPool2d(3),
                nn.AdaptiveAvgPool2d((2, 1)),
                nn.Flatten(),
                nn.Linear(12, 3),
            ),
            torch.randn(3, 2, 7, 6),
        ),
        "tokens": (
            nn.Sequential(
                nn.Embedding(5, 6, padding_idx=-1),
                nn.LayerNorm((4, 6), bias=False),
                nn.Conv1d(4, 3, 2),
                nn.BatchNorm1d(3, momentum=None, affine=False),
                nn.RMSNorm(5),
                nn.PReLU(3),
                nn.AdaptiveMaxPool1d(4),
                nn.Unflatten(2, (2, 2)),
                nn.Identity(),
            ),
            torch.randint(5, (2, 4)),
        ),
    }
    values = {"activations.input": 4 * torch.randn(2, 4)}
    for number, activation in enumerate(activations):
        values[f"activations.{number}"] = activation(values["activations.input"])
    for name, (model, x) in models.items():
        for parameter in model.parameters():
            parameter.normal_()
        values |= {f"{name}.before.{key}": value.clone() for key, value in model.state_dict().items()}
        model(x.flip(-1))
        values |= {f"{name}.first": x.flip(-1), f"{name}.input": x, f"{name}.training": model(x)}
        values[f"{name}.eval"] = model.eval()(x)
        values |= {f"{name}.after.{key}": value for key, value in model.state_dict().items()}
    return values


def optimizer_values() -> dict[str, Tensor]:
    """Where each optimizer gets to on Rosenbrock's function of 24 numbers."""
    makers: dict[str, tuple[int, Callable[[list[Tensor]], optim.Optimizer]]] = {
        "adamw": (20, lambda p: optim.AdamW(p, 0.01, weight_decay=0.1)),
        "adam": (20, lambda p: optim.Adam(p, 0.01, (0.8, 0.9), 1e-3, 0.5)),
        "amsgrad": (20, lambda p: optim.Adam(p, 0.05, (0.5, 0.6), amsgrad=True)),
        "sgd": (20, lambda p: optim.SGD(p, 1e-4, weight_decay=0.5)),
        "dampened": (20, lambda p: optim.SGD(p, 1e-4, 0.9, 0.3)),
        "nesterov": (20, lambda p: optim.SGD(p, 1e-4, 0.9, weight_decay=0.5, nesterov=True)),
        "lbfgs": (3, lambda p: optim.LBFGS(p, 0.1, 6, history_size=4)),
        "wolfe": (3, lambda p: optim.LBFGS(p, 1, 10, history_size=4, line_search_fn="strong_wolfe")),
        "wolfe_long": (3, lambda p: optim.LBFGS(p, 30, 10, 40, line_search_fn="strong_wolfe")),
        "wolfe_short": (3, lambda p: optim.LBFGS(p, 0.001, 10, 40, line_search_fn="strong_wolfe")),
    }
    values = {"start": torch.randn(2, 3, 2, 2).double() / 2}
    for name, (steps, make) in makers.items():
        weight = values["start"].clone().requires_grad_()
        optimizer = make([weight])

        def closure(weight: Tensor = weight) -> float:
            weight.grad = None
            x = weight.flatten()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return float(loss.item())

        for _ in range(steps):
            optimizer.step(closure)
        values[name] = weight.detach()
    return values


def file_values() -> dict[str, Tensor]:
    types = ["float32", "float64", "bfloat16", "float16", "int64", "int32", "uint8", "bool"]
    values = {name: torch.arange(6).view(2, 3).to(getattr(torch, name)) for name in types}
    return values | {"scalar": torch.tensor(7.0), "empty": torch.zeros(0, 3), 'é"\\\n😀': torch.ones(1)}


def main() -> None:
    torch.manual_seed(0)
    with torch.no_grad():
        save_file({name: value.contiguous() for name, value in layer_values().items()}, DATA / "layers.safetensors")
    save_file(optimizer_values(), DATA / "optimizers.safetensors")
    save_file(file_values(), DATA / "every_type.safetensors", {"note": 'é"\\\n😀'})


if __name__ == "__main__":
    main()
