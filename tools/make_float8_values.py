"""Stores PyTorch's float8 codes, rounding and scaling in tests/data.

tools/python tools/make_float8_values.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

DATA = Path(__file__).resolve().parent.parent / "tests" / "data"
FORMATS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


def hard_cases(values: Tensor) -> Tensor:
    """Every value, every tie (with the one past the largest value) and the floats next to those, in both signs."""
    finite = values[values.isfinite() & ~values.signbit()]
    ladder = torch.cat([finite, 2 * finite[-1:] - finite[-2:-1]])
    points = torch.cat([ladder, (ladder[1:] + ladder[:-1]) / 2])
    extremes = torch.tensor([1e-45, 1e-38, 1e6, 3.4e38, torch.inf, torch.nan])
    neighbours = [points.nextafter(torch.tensor(towards)) for towards in (0.0, torch.inf)]
    sizes = torch.cat([points, *neighbours, extremes])
    return torch.cat([sizes, -sizes])


def format_values(dtype: torch.dtype, x: Tensor) -> dict[str, Tensor]:
    """All 256 codes, the casts of the hard cases, and `x` under torchao's dynamic scale."""
    every = torch.arange(256, dtype=torch.uint8).view(dtype)
    inputs = hard_cases(every.float())
    largest = torch.finfo(dtype).max
    scale = (largest / x.abs().max().double().clamp(min=1e-12)).float()
    scaled = (x * scale).clamp(-largest, largest).to(dtype)
    return {
        "every": every,
        "values": every.float(),
        "inputs": inputs,
        "codes": inputs.to(dtype).view(torch.uint8),
        "scale": scale,
        "scaled_codes": scaled.view(torch.uint8),
        "dequantized": scaled.float() / scale,
    }


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(7, 37) * torch.logspace(-9, 1, 37)
    stored = {"x": x}
    for name, dtype in FORMATS.items():
        stored |= {f"{name}.{key}": value for key, value in format_values(dtype, x).items()}
    save_file(stored, DATA / "float8.safetensors")


if __name__ == "__main__":
    main()
