"""Computes PyTorch's side of the op table in tests/ops/table.

    tools/python tools/op_values.py TEST_PROGRAM           stores the values that the tests compare with
    tools/python tools/op_values.py TEST_PROGRAM --live    checks random shapes against PyTorch, and stores nothing

The test program lists its cases. Inputs and digests follow the formulas in cases.hpp and stored.hpp.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

STORED = Path(__file__).resolve().parent.parent / "tests" / "data" / "op_table"
REAL, CONSTANT, WHOLE, SPECIAL, INDEX, MASK = range(6)


def unit(seed: int, count: int) -> torch.Tensor:
    z = (np.uint64((seed * 0x100000001B3 + 1) % 2**64) + np.arange(count, dtype=np.uint64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy(((z ^ (z >> np.uint64(31))) >> np.uint64(40)).astype(np.float64)) * 2.0**-24


def make_input(description: str, seed: int) -> tuple[int, torch.Tensor]:
    words = description.split()
    kind, low, high, shape = int(words[0]), float(words[1]), float(words[2]), [int(word) for word in words[3:]]
    u = unit(seed, math.prod(shape)).view(shape)
    spread = low + u * (high - low)
    if kind == WHOLE:
        return kind, (spread + 0.5).floor()
    if kind == INDEX:
        return kind, spread.floor().long()
    if kind == MASK:
        return kind, u < high
    values = spread.float().double()
    if kind == SPECIAL:
        specials = torch.tensor([0, math.inf, -math.inf, math.nan, 1, -1] * 2, dtype=torch.float64)
        choice = (u * 2**24).long() % 12
        values = torch.where(choice < 6, specials[choice], values)
    return kind, values


def digest(tensor: torch.Tensor) -> str:
    values = tensor.detach().double().flatten().nan_to_num(3.25, 7.5, -7.5)
    total = (values * (unit(1000, len(values)) + 0.5)).sum().item()
    return "".join(f"{size}x" for size in tensor.shape) + f":{total:.11g}"


def evaluate(expression: str, seed: int, sizes: str, descriptions: list[str]) -> list[torch.Tensor]:
    """The outputs, and then the gradients of the inputs that have one."""
    inputs = [make_input(description, seed * 16 + k) for k, description in enumerate(descriptions)]
    values_only = any(kind == SPECIAL for kind, _ in inputs)
    tracked = [x.requires_grad_() for kind, x in inputs if kind in (REAL, WHOLE) and not values_only]
    names: dict[str, object] = {entry[0]: int(entry[2:]) for entry in sizes.split()}
    names |= {name: x for name, (_, x) in zip("abcdefgh", inputs, strict=False)}
    result = eval(expression, {"torch": torch, "F": torch.nn.functional, **names})
    outputs = [result] if isinstance(result, torch.Tensor) else list(result)
    losses = [
        (y * (2 * unit(2000 + k, y.numel()) - 1).view(y.shape)).sum() for k, y in enumerate(outputs) if y.requires_grad
    ]
    if not losses:
        return outputs + [torch.zeros_like(x) for x in tracked]
    return outputs + list(torch.autograd.grad(losses, tracked, materialize_grads=True))


def answer(line: str) -> str:
    key, expression, seed, sizes, *descriptions = line.split("\t")
    try:
        words = [digest(x) for x in evaluate(expression, int(seed), sizes, descriptions)]
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
        if key.endswith("/small"):
            sys.exit(f"{key}: {error}")
        words = ["error"]
    return f"{key}\t{' '.join(words)}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the built test program that holds the table")
    parser.add_argument("--live", action="store_true", help="check random shapes instead of storing values")
    parser.add_argument("--seed", type=int, default=0, help="for --live")
    parser.add_argument("--cases", type=int, default=100, help="for --live: shapes for each row")
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    warnings.simplefilter("ignore")

    command = [str(args.program.resolve()), "[table]"]
    environment = dict(os.environ)
    if args.live:
        environment |= {"WEFT_TABLE_SEED": str(args.seed), "WEFT_TABLE_CASES": str(args.cases)}
    with tempfile.TemporaryDirectory() as listings, tempfile.TemporaryDirectory() as live:
        subprocess.run(command, env=environment | {"WEFT_TABLE_EXPORT": listings}, check=True, capture_output=True)
        for listing in sorted(Path(listings).iterdir()):
            answers = [answer(line) for line in listing.read_text().splitlines()]
            ((Path(live) if args.live else STORED) / listing.name).write_text("".join(answers))
            print(f"{listing.stem}: {len(answers)} cases", flush=True)
        if args.live:
            return subprocess.run(command, env=environment | {"WEFT_TABLE_VALUES": live}, check=False).returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
