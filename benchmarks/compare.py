"""Times weft against PyTorch, after checking that their results agree. Lower is better.

To add a suite, write suites/<name>.py with a `run(bench)` that yields figures, and suites/<name>.cpp for weft's side.
"""

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from harness import Bench, Disagreement, Figure

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))
GPU_SUITES = ["group_norm", "unet"]
# The speed-ups that weft aims for on a GPU.
GPU_TARGETS = {
    "group_norm/contiguous_input/channels_last_grad": 2.0,
    "group_norm/channels_last_input/contiguous_grad": 2.0,
    "unet/f32": 1.0,
    "unet/bf16": 1.0,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(prog="tools/compare", usage="see tools/compare --help", add_help=False)
    parser.add_argument("suites", nargs="*", metavar="SUITE")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--avx2", action="store_true")  # tools/compare has seen to it
    parser.add_argument("--threads", type=positive, default=cores)
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--build", type=Path, required=True)
    args = parser.parse_intermixed_args()
    known = GPU_SUITES if args.device == "cuda" else SUITES
    for suite in args.suites:
        if suite not in known:
            parser.error(f"there is no suite '{suite}' on {args.device}. The suites are: {', '.join(known)}")
    args.suites = args.suites or known
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} finds no GPU")
    return args


def table(figures: list[Figure], targets: dict[str, float]) -> str:
    width = max(len(figure.name) for figure in figures)
    rows = [f"{'':{width}}  {'weft':>12}  {'peer':>12}  speed-up  of the limit"]
    for name, weft, peer, unit, limit in map(dataclasses.astuple, figures):
        rows.append(f"{name:{width}}  {weft:9.3f} {unit:2}  {peer:9.3f} {unit:2}  {peer / weft:7.2f}x")
        if limit is not None:
            rows[-1] += f"  {limit / weft:12.0%}"
        if name in targets:
            rows[-1] += f"  target {targets[name]:g}x: {'met' if peer / weft >= targets[name] else 'MISSED'}"
    return "\n".join([*rows, "The peer is PyTorch, except where docs/performance.md names another."])


def main() -> None:
    args = parse_arguments()
    # Whatever a library or a compiler prints goes to stderr, so that stdout holds only the result.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(args.threads)
    place = torch.cuda.get_device_name() if args.device == "cuda" else f"{args.threads} threads a side"
    print(f"PyTorch {torch.__version__}, {place}", file=sys.stderr)

    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.build, Path(scratch), args.threads, args.rounds, args.device)
        for suite in dict.fromkeys(args.suites):
            print(f"Running {suite}", file=sys.stderr)
            torch.manual_seed(0)
            try:
                figures += importlib.import_module(f"suites.{suite}").run(bench)
            except (Disagreement, subprocess.CalledProcessError) as error:
                sys.exit(f"tools/compare: {suite}: {error}")
        for element, peak in bench.peaks.items():
            print(f"FMA peak in {element}: {peak * 2e-6:.0f} GFLOPS", file=sys.stderr)
        if args.device == "cpu":
            copied = 1 << 29
            print(f"Copy bandwidth: {copied * 1e-6 / bench.measure_limit(str(copied)):.1f} GB/s", file=sys.stderr)
    targets = GPU_TARGETS if args.device == "cuda" else {}
    with output:
        entries = [{key: value for key, value in vars(figure).items() if value is not None} for figure in figures]
        listing = json.dumps(entries, indent=2)
        print(listing if args.json else table(figures, targets), file=output)


if __name__ == "__main__":
    main()
