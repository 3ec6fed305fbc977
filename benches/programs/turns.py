"""Compares ways to run a program whose steps are bound by kernel launches.

    python turns.py 'python decode.py' 'oversub exec -- python decode.py'

Such steps drift by tens of percent on a virtual machine. Here all commands run at once and take one
step each in turn, on one CPU, so they share the drift. The GPU must hold them all. The first is the
baseline. Processes differ too, so name each several times: the error is taken across its copies.
"""

import argparse
import math
import os
import random
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

SETTLING_SECONDS = 8.0


class Copy:
    def __init__(self, command: str) -> None:
        self.command = command
        self.process = subprocess.Popen(
            [*shlex.split(command), "--turns"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            bufsize=1,
        )
        self.times: list[float] = []

    def step(self) -> float:
        assert self.process.stdout is not None
        print(file=self.process.stdin)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.command} ended with status {self.process.wait()}")
        return float(answer)

    def pin_to(self, cpu: int) -> None:
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {cpu})


def take_turns(copies: list[Copy], seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for copy in random.sample(copies, len(copies)):
            copy.times.append(copy.step())


def report(copies: list[Copy]) -> None:
    drift = [statistics.median(times) for times in zip(*(it.times for it in copies), strict=True)]
    costs: dict[str, list[float]] = {}
    for copy in copies:
        cost = statistics.median(a / b for a, b in zip(copy.times, drift, strict=True))
        costs.setdefault(copy.command, []).append(cost)
    baseline = statistics.mean(costs[copies[0].command])
    for command, own in costs.items():
        ratios = [cost / baseline for cost in own]
        error = statistics.stdev(ratios) / math.sqrt(len(ratios)) if len(ratios) > 1 else math.nan
        print(command)
        print(f"  {statistics.mean(ratios):.3f} times the baseline, standard error {error:.3f}")
        print("  each copy:", *(f"{ratio:.3f}" for ratio in ratios))
    print(f"{len(drift)} rounds, with a median step of {statistics.median(drift):.4f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=30.0, help="how long to take turns")
    parser.add_argument(
        "--spilling",
        action="append",
        default=[],
        metavar="COMMAND",
        help="one more command, which first has the GPU to itself while its data settles",
    )
    parser.add_argument("commands", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    copies = [Copy(command) for command in arguments.commands + arguments.spilling]
    for copy in copies:
        copy.step()
        copy.pin_to(max(os.sched_getaffinity(0)))
    for copy in copies[len(arguments.commands) :]:
        take_turns([copy], SETTLING_SECONDS)
        copy.times.clear()
    take_turns(copies, arguments.seconds)
    for copy in copies:
        copy.process.communicate()
    report(copies)


if __name__ == "__main__":
    main()
