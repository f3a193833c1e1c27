"""Usage: tools/python benchmarks/moco_recipe.py [OPTIONS]

The recipe of `tools/run moco` in PyTorch, with the same first weights, batches and views. The two runs differ only by
rounding, which training amplifies.
"""

import argparse
import copy
import gzip
import math
import time
from pathlib import Path

import torch
from moco_model import Encoder, MoCo, ResNet
from torch import Tensor, nn
from torch.nn import functional
from weft_random import Generator

FEATURES, WARMUP_STEPS, DICE_PER_VIEW, CHUNK = 128, 20, 8, 250
Split = tuple[Tensor, Tensor]


def read_split(folder: Path, name: str) -> Split:
    def read(kind: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{name}-{kind}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def resampler(size: int, extent: Tensor, place: Tensor, radius: Tensor) -> Tensor:
    centres = torch.arange(size) + (1 - size) / 2
    sources = centres[:, None] * extent + (place - 0.5) * (1 - extent.abs()) * size
    weights = torch.relu(1 - (sources - centres).abs() / radius)
    return weights / weights.sum(-1, keepdim=True)


def augment(images: Tensor, dice: Tensor) -> Tensor:
    """See examples/moco/augment.hpp."""

    def between(die: int, low: float, high: float) -> Tensor:
        return dice[:, die, None, None, None] * (high - low) + low

    area, aspect = between(0, 0.5, 1), between(1, math.log(3 / 4), math.log(4 / 3)).exp()
    height, width = (area / aspect).sqrt().clamp_max(1), (area * aspect).sqrt().clamp_max(1)
    mirror, radius = between(2, 0, 2).floor() * 2 - 1, between(3, 0, 2).clamp_min(1)
    rows = resampler(images.shape[2], height, between(4, 0, 1), radius)
    columns = resampler(images.shape[3], width * mirror, between(5, 0, 1), radius)
    lit = rows @ images @ columns.mT * between(6, 0.3, 1.7)
    grey = lit.mean((1, 2, 3), keepdim=True)
    return (grey + (lit - grey) * between(7, 0.3, 1.7)).clamp(0, 1)


def print_accuracy(when: str, trained: ResNet, train: Split, test: Split) -> None:
    encoder = copy.deepcopy(trained).eval().requires_grad_(False)
    known, tests = (functional.normalize(torch.cat([*map(encoder, x.split(CHUNK))])) for x in (train[0], test[0]))
    right = 0
    for features, labels in zip(tests.split(CHUNK), test[1].split(CHUNK), strict=True):
        similarity, nearest = (features @ known.T).topk(20)
        votes = torch.zeros(len(labels), 10).scatter_add(1, train[1][nearest], (similarity / 0.07).exp())
        right += int((votes.argmax(1) == labels).sum())
    print(f"nearest-neighbour accuracy {when} training: {right / len(tests):.2%}", flush=True)


def first_model(args: argparse.Namespace) -> MoCo:
    random = Generator(args.seed)
    encoder = Encoder(ResNet(1, args.width, [1, 1, 1], small_images=True), FEATURES)
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                parameter.detach().copy_((2 * random.rand(*parameter.shape) - 1) * bound)
    return MoCo(encoder.to(memory_format=torch.channels_last), random.randn(FEATURES, args.queue_size), args.momentum)


def fit(model: MoCo, images: Tensor, args: argparse.Namespace) -> None:
    random = Generator(args.seed + 1)
    optimizer = torch.optim.SGD(model.encoder_q.parameters(), args.lr, momentum=0.9, weight_decay=5e-4, fused=True)
    steps_per_epoch, start = len(images) // args.batch_size, time.perf_counter()
    for step in range(args.steps):
        if step % steps_per_epoch == 0:
            batches = random.randperm(len(images)).split(args.batch_size)
        batch = images[batches[step % steps_per_epoch]]
        loss = model(*(augment(batch, random.rand(len(batch), DICE_PER_VIEW)) for _ in range(2)))
        optimizer.zero_grad()
        loss.backward()
        factor = min((step + 1) / WARMUP_STEPS, 1) * (1 + math.cos(math.pi * step / args.steps)) / 2
        optimizer.param_groups[0]["lr"] = args.lr * factor
        optimizer.step()
        if step % 100 == 0 or step + 1 == args.steps:
            speed = (step + 1) / (time.perf_counter() - start)
            print(f"{step + 1}/{args.steps}  loss {loss.item():.4f}  {speed:.1f} steps/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="The options are those of `tools/run moco`.")
    defaults = {"steps": 2000, "batch-size": 64, "width": 32, "queue-size": 2048, "lr": 0.015, "momentum": 0.99}
    for name, default in (defaults | {"seed": 0}).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    args = parser.parse_args()

    train, test = read_split(args.data, "train"), read_split(args.data, "t10k")
    model = first_model(args)
    print_accuracy("before", model.encoder_q.backbone, train, test)
    fit(model, train[0], args)
    print_accuracy("after", model.encoder_q.backbone, train, test)


if __name__ == "__main__":
    main()
