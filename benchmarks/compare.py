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


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(prog="tools/compare", usage="see tools/compare --help", add_help=False)
    parser.add_argument("suites", nargs="*", metavar="SUITE")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--threads", type=positive, default=cores)
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--build", type=Path, required=True)
    args = parser.parse_intermixed_args()
    for suite in args.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite '{suite}'. The suites are: {', '.join(SUITES)}")
    return args


def table(figures: list[Figure]) -> str:
    width = max(len(figure.name) for figure in figures)
    rows = [f"{'':{width}}  {'weft':>11}  {'PyTorch':>11}  speed-up"]
    for name, weft, peer, unit in map(dataclasses.astuple, figures):
        rows.append(f"{name:{width}}  {weft:8.2f} {unit:2}  {peer:8.2f} {unit:2}  {peer / weft:7.2f}x")
    return "\n".join(rows)


def main() -> None:
    args = parse_arguments()
    # Whatever a library or a compiler prints goes to stderr, so that stdout holds only the result.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(args.threads)
    print(f"PyTorch {torch.__version__}, {args.threads} threads a side", file=sys.stderr)

    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.build, Path(scratch), args.threads, args.rounds)
        for suite in dict.fromkeys(args.suites or SUITES):
            print(f"Running {suite}", file=sys.stderr)
            torch.manual_seed(0)
            try:
                figures += importlib.import_module(f"suites.{suite}").run(bench)
            except (Disagreement, subprocess.CalledProcessError) as error:
                sys.exit(f"tools/compare: {suite}: {error}")
    with output:
        print(
            json.dumps(list(map(dataclasses.asdict, figures)), indent=2) if args.json else table(figures), file=output
        )


if __name__ == "__main__":
    main()
