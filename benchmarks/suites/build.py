"""How long g++ -O2 takes to compile a GroupNorm forward and backward, against weft and against libtorch.

build/unet_size is the example program, stripped, against the libraries that a libtorch program needs beside it.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from harness import ROOT, Bench, Figure, check_agreement, libtorch_home
from torch import Tensor

COMPILER = ["g++", "-std=c++20", "-O2", "-march=native", "-pthread"]


class Hello:
    def __init__(self, library: str, scratch: Path, includes: list[Path], link_flags: list[str]) -> None:
        self.program = scratch / f"hello_{library}"
        source = ROOT / f"benchmarks/hello/hello_{library}.cpp"
        self.command = [*COMPILER, *(f"-I{path}" for path in includes), "-c", str(source), "-o", f"{self.program}.o"]
        self.link_flags = link_flags

    def seconds_to_compile(self) -> float:
        start = time.perf_counter()
        subprocess.run(self.command, check=True, env=os.environ | {"CCACHE_DISABLE": "1"})
        return time.perf_counter() - start

    def results(self) -> dict[str, Tensor]:
        subprocess.run([*COMPILER, f"{self.program}.o", *self.link_flags, "-o", self.program], check=True)
        printed = subprocess.run([self.program], check=True, stdout=subprocess.PIPE, text=True).stdout
        return {"gradient": torch.tensor([float(number) for number in printed.split()])}


def run(bench: Bench) -> Iterator[Figure]:
    home = libtorch_home()
    includes = [home / "include", home / "include/torch/csrc/api/include"]
    libraries = [f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-ltorch_cpu", "-lc10"]
    weft = Hello("weft", bench.scratch, [ROOT / "include"], [])
    peer = Hello("libtorch", bench.scratch, includes, libraries)

    # Here it is the timed work that makes the programs, so they are checked afterwards.
    figure = bench.race("build/hello", "s", weft.seconds_to_compile, [peer.seconds_to_compile], rounds=3)
    check_agreement(weft.results(), peer.results(), tolerance=1e-4)
    yield figure

    subprocess.run(["cmake", "-S", ROOT, "-B", bench.build, "-DWEFT_BUILD_EXAMPLES=ON"], check=True)
    subprocess.run(["cmake", "--build", bench.build, "--target", "unet"], check=True)
    stripped = bench.scratch / "unet"
    subprocess.run(["strip", "-o", stripped, bench.build / "examples/unet"], check=True)
    theirs = sum((home / f"lib/lib{name}.so").stat().st_size for name in ("torch_cpu", "c10"))
    yield Figure("build/unet_size", round(stripped.stat().st_size / 1e6, 2), round(theirs / 1e6), "MB")
