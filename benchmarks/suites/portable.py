"""The same programs linked to weft::portable, and as their peer compiled with -march=native.

The training steps are those of the unet and resnet18 suites. portable/build is g++ -O2 on the U-Net's source.
"""

import dataclasses
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from functools import partial

import torch
from harness import ROOT, Bench, Figure, check_agreement
from torch import Tensor
from torchvision.models import resnet18
from unet_model import UNet
from unet_training import random_batch


def seconds_to_compile(flag: str) -> float:
    command = ["g++", "-std=c++20", "-O2", flag, f"-I{ROOT}/include", f"-I{ROOT}/examples", "-c", "-o", os.devnull]
    start = time.perf_counter()
    subprocess.run([*command, ROOT / "benchmarks/suites/unet.cpp"], check=True)
    return time.perf_counter() - start


def run(bench: Bench) -> Iterator[Figure]:
    portable = dataclasses.replace(bench, build=bench.build.with_name(f"portable-{bench.build.name}"))
    options = ["-DWEFT_BUILD_BENCHMARKS=ON", "-DWEFT_ARCH=portable"]
    subprocess.run(["cmake", "-S", ROOT, "-B", portable.build, "-G", "Ninja", *options], check=True)

    def race(suite: str, inputs: Mapping[str, Tensor], variants: list[str], repeats: int) -> Iterator[Figure]:
        sides = [side.weft_program(suite, inputs) for side in (portable, bench)]
        for variant in variants:
            ours, theirs = ({"second loss": side.results(variant)["second loss"].clone()} for side in sides)
            check_agreement(ours, theirs, tolerance=1e-2 if variant.startswith("bf16") else 1e-4)
            timers = [partial(side.median_ms, variant, repeats) for side in sides]
            yield bench.race(f"portable/{suite}/{variant.replace(' ', '/')}", "ms", timers[0], timers[1:])

    unet = UNet().state_dict(prefix="model.") | random_batch()
    yield from race("unet", unet, ["f32", "f32 compiled", "bf16 compiled"], repeats=7)
    pictures = {"images": torch.randn(16, 3, 224, 224), "labels": torch.randint(1000, (16,))}
    yield from race("resnet18", resnet18().state_dict(prefix="model.") | pictures, ["f32"], repeats=2)
    compilers = [partial(seconds_to_compile, flag) for flag in ("-DWEFT_PORTABLE", "-march=native")]
    yield bench.race("portable/build", "s", compilers[0], compilers[1:], rounds=1)
