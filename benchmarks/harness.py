"""What the suites share: running weft's side, checking its results, and timing both sides in turn."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent
WARM_UP = 3  # as in harness.hpp

Side = Callable[[], float]


@dataclass
class Figure:
    name: str
    weft: float
    peer: float
    unit: str


class Disagreement(Exception):
    """The two sides did not compute the same thing, so their times mean nothing."""


def check_agreement(got: Mapping[str, Tensor], expected: Mapping[str, Tensor], tolerance: float) -> None:
    """Errors are relative to each tensor's largest value."""
    for name, wanted in expected.items():
        if name not in got or got[name].shape != wanted.shape:
            raise Disagreement(f"weft gave no '{name}' of shape {list(wanted.shape)}")
        error = float((got[name] - wanted.detach().cpu()).abs().max() / wanted.detach().cpu().abs().max())
        if not error <= tolerance:
            raise Disagreement(f"weft's '{name}' is off by {error:.1e}, expected at most {tolerance:.0e}")


def median_ms(action: Callable[[], object], repeats: int) -> float:
    """A GPU is waited for after every ten calls, so that it has work queued as it would in training."""
    on_gpu = torch.cuda.is_initialized()
    calls, wait = (10, torch.cuda.synchronize) if on_gpu else (1, lambda: None)
    times = []
    for _ in range(WARM_UP + repeats):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            action()
        wait()
        times.append(1e3 * (time.perf_counter() - start) / calls)
    return statistics.median(times[WARM_UP:])


@dataclass
class WeftProgram:
    """A suite's C++ side, with its inputs. See harness.hpp."""

    command: list[str | Path]
    output: Path

    def results(self, variant: str, repeats: int = 1) -> dict[str, Tensor]:
        as_users_have_it = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
        subprocess.run([*self.command, self.output, variant, str(repeats)], check=True, env=as_users_have_it)
        return dict(load_file(self.output))

    def median_ms(self, variant: str, repeats: int) -> float:
        return float(self.results(variant, repeats)["milliseconds"])


@dataclass
class Bench:
    build: Path
    scratch: Path
    threads: int
    rounds: int | None
    device: str

    def weft_program(self, suite: str, inputs: Mapping[str, Tensor]) -> WeftProgram:
        subprocess.run(["cmake", "--build", self.build, "--target", f"bench_{suite}"], check=True)
        path = self.scratch / f"{suite}.safetensors"
        save_file({name: tensor.detach().cpu().contiguous() for name, tensor in inputs.items()}, path)
        program = self.build / "benchmarks" / f"bench_{suite}"
        return WeftProgram([program, str(self.threads), self.device, path], self.scratch / "results.safetensors")

    def medians(self, sides: Sequence[Side], rounds: int = 5) -> list[float]:
        """Gives each side a turn in every round, so that all meet the same noise."""
        times: list[list[float]] = [[] for _ in sides]
        for _ in range(self.rounds or rounds):
            for side, record in zip(sides, times, strict=True):
                time.sleep(0.25)  # OpenMP's threads spin for 0.2 s after their last job
                record.append(side())
        return [round(statistics.median(record), 4) for record in times]

    def race(self, name: str, unit: str, weft: Side, peers: Sequence[Side], rounds: int = 5) -> Figure:
        """The best of `peers` counts."""
        ours, *theirs = self.medians([weft, *peers], rounds)
        return Figure(name, ours, min(theirs), unit)
