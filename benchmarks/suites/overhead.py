"""Work so small that the cost of each op's bookkeeping decides, against libtorch from C++.

one_element  forward and backward of x * y
mlp          an SGD step of a 16-32-32-4 network with ReLU and a squared error, batch 32
lstm         forward and backward of an LSTM with 32 hidden features, over 100 steps, batch 8
"""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from harness import Bench, Figure, WeftProgram, check_agreement, libtorch_home

SOURCE, REPEATS = Path(__file__).with_name("overhead_libtorch.cpp"), 15
FIGURES = {"one_element": "overhead/one_element", "mlp": "overhead/mlp", "lstm": "lstm/narrow"}


def libtorch_program(build: Path) -> Path:
    """It takes most of a minute to compile, so it is kept."""
    program = build / f"overhead_libtorch-{torch.__version__}"
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        home = libtorch_home()
        includes = [f"-I{home}/include", f"-I{home}/include/torch/csrc/api/include"]
        libraries = [f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-ltorch_cpu", "-lc10"]
        compiler = ["g++", "-std=c++20", "-O2", "-march=native", "-pthread"]
        subprocess.run([*compiler, *includes, str(SOURCE), *libraries, "-o", str(program)], check=True)
    return program


def libtorch_output(program: Path, threads: int, variant: str) -> list[float]:
    """The time, and then the values."""
    command = [str(program), str(threads), variant, str(REPEATS)]
    return [float(word) for word in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()]


def libtorch_time(program: Path, threads: int, variant: str) -> float:
    return libtorch_output(program, threads, variant)[0]


def weft_time(weft: WeftProgram, variant: str) -> float:
    return float(weft.results(variant, REPEATS)["microseconds"])


def run(bench: Bench) -> Iterator[Figure]:
    weft, peer = bench.weft_program("overhead", {}), libtorch_program(bench.build)
    for variant, name in FIGURES.items():
        expected = torch.tensor(libtorch_output(peer, bench.threads, variant)[1:])
        check_agreement(weft.results(variant), {"values": expected}, tolerance=1e-4)
        # Work this small may be quicker for libtorch on one thread.
        theirs = [partial(libtorch_time, peer, threads, variant) for threads in {1, bench.threads}]
        yield bench.race(name, "us", partial(weft_time, weft, variant), theirs, rounds=3)
