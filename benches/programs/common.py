"""The options and the timing loop that the programs share."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

# One step of a program. It waits for the GPU, and returns a figure that depends on its work.
Step = Callable[[], float]

RESULT_STEP = 3
# Steps that launches bound vary by tens of percent on a virtual machine, so a few are too few.
TIMED_SECONDS = 2.0


def byte_count(text: str) -> int:
    return int(float(text))


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--warm",
        type=float,
        default=0.0,
        metavar="SECONDS",
        help="keep stepping for this long before the steps that count",
    )
    parser.add_argument(
        "--free",
        type=byte_count,
        metavar="BYTES",
        help="have another process take all of the GPU's free memory but this",
    )
    parser.add_argument(
        "--turns",
        action="store_true",
        help="after warming up, time one step for each line of input, as turns.py asks",
    )
    return parser


def measure(step: Step, arguments: argparse.Namespace) -> None:
    """Prints a settled step's median time, and the result of the same step in every run."""
    origin = time.perf_counter()

    def timed() -> tuple[float, float]:
        start = time.perf_counter()
        result = step()
        seconds = time.perf_counter() - start
        print(f"at {start - origin:.3f} s a step took {seconds:.6f} s", file=sys.stderr)
        return seconds, result

    for _ in range(RESULT_STEP):
        _, result = timed()
    warm_until = time.perf_counter() + arguments.warm
    while time.perf_counter() < warm_until:
        timed()
    if arguments.turns:
        for _ in sys.stdin:
            print(timed()[0], flush=True)
        return
    times: list[float] = []
    while sum(times) < TIMED_SECONDS:
        times.append(timed()[0])
    print(f"step_s {statistics.median(times):.6f} result {result:.5g}", flush=True)
