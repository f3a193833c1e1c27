"""What the suites share: running weft's side, checking its results, and timing both sides in turn."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

ROOT = Path(__file__).resolve().parent.parent
WARM_UP = 3  # as in harness.hpp

Side = Callable[[], float]
Cases = Callable[[], Mapping[str, float]]


@dataclass
class Figure:
    name: str
    weft: float
    peer: float
    unit: str
    limit: float | None = None
    """The time that the work would take at the machine's FMA peak or copy bandwidth."""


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


def median_ms(action: Callable[[], object], repeats: int, warm_up: int = WARM_UP) -> float:
    """A GPU is waited for after every ten calls, so that it has work queued as it would in training."""
    on_gpu = torch.cuda.is_initialized()
    calls, wait = (10, torch.cuda.synchronize) if on_gpu else (1, lambda: None)
    times = []
    for _ in range(warm_up + repeats):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            action()
        wait()
        times.append(1e3 * (time.perf_counter() - start) / calls)
    return statistics.median(times[warm_up:])


def has_bf16(figure: str) -> bool:
    """Whether PyTorch has bf16 kernels for this CPU. Without them a step takes it many seconds."""
    if not (supported := bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())):
        print(f"Leaving out {figure}: PyTorch has no bf16 kernels for this CPU", file=sys.stderr)
    return supported


def libtorch_home() -> Path:
    """conda keeps libtorch in the environment's prefix, and pip inside the package."""
    return next(place for place in (Path(sys.prefix), Path(torch.__file__).parent) if (place / "include/ATen").is_dir())


def products_in(action: Callable[[], object]) -> float:
    """The multiply-adds of the matmuls and convolutions that PyTorch runs for `action`, done the plain way."""
    with FlopCounterMode(display=False) as counter:
        action()
    return float(counter.get_total_flops()) / 2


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

    def case_times(self, variant: str, repeats: int) -> dict[str, float]:
        """For a program that times several cases, each under its own name: its results that are single numbers."""
        return {name: float(value) for name, value in self.results(variant, repeats).items() if value.dim() == 0}


@dataclass
class Bench:
    build: Path
    scratch: Path
    threads: int
    rounds: int | None
    device: str
    peaks: dict[str, float] = field(default_factory=dict)
    """Multiply-adds a millisecond."""

    def measure_limit(self, what: str) -> float:
        subprocess.run(["cmake", "--build", self.build, "--target", "limits"], check=True, stdout=subprocess.DEVNULL)
        time.sleep(0.25)  # as in medians
        return float(subprocess.check_output([self.build / "benchmarks/limits", str(self.threads), what]))

    def ms_at_peak(self, products: float, element: str = "f32") -> float | None:
        """For that many multiply-adds of "f32" or "bf16"."""
        if self.device != "cpu":
            return None
        if element not in self.peaks:
            self.peaks[element] = max(self.measure_limit(element) for _ in range(3))
        return round(products / self.peaks[element], 4)

    def ms_to_copy(self, bytes_moved: int) -> float | None:
        """For reading and writing that many bytes in all, with whatever help the caches give at that size."""
        return round(self.measure_limit(str(bytes_moved)), 4) if self.device == "cpu" else None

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

    def race(
        self, name: str, unit: str, weft: Side, peers: Sequence[Side], rounds: int = 5, limit: float | None = None
    ) -> Figure:
        """The best of `peers` counts."""
        ours, *theirs = self.medians([weft, *peers], rounds)
        return Figure(name, ours, min(theirs), unit, limit)

    def race_cases(self, unit: str, weft: Cases, peers: Sequence[Cases], rounds: int = 5) -> list[Figure]:
        """Like race, where a turn times many cases. Each of weft's meets the best of the peers that have it."""
        turns: list[list[Mapping[str, float]]] = [[] for _ in range(1 + len(peers))]
        for _ in range(self.rounds or rounds):
            for side, record in zip([weft, *peers], turns, strict=True):
                time.sleep(0.25)  # as in medians
                record.append(side())
        ours, *theirs = (
            {name: round(statistics.median(turn[name] for turn in record), 4) for name in record[0]} for record in turns
        )
        names = dict.fromkeys(name for peer in theirs for name in peer)
        return [Figure(name, ours[name], min(peer[name] for peer in theirs if name in peer), unit) for name in names]
