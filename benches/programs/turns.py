"""Compares ways to run a program whose steps are bound by kernel launches.

    python turns.py 'python decode.py' 'oversub exec -- python decode.py'

Such steps drift by tens of percent on a virtual machine. Here all commands run at once and take one
step each in turn, on one CPU, so they share the drift. The GPU must hold them all. Name a command
several times for several copies of it. The first is the baseline.
"""

import argparse
import os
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
        for copy in copies:
            copy.times.append(copy.step())


def report(copies: list[Copy]) -> None:
    rounds: dict[str, list[float]] = {}
    for command in dict.fromkeys(copy.command for copy in copies):
        own = [copy.times for copy in copies if copy.command == command]
        rounds[command] = [statistics.mean(times) for times in zip(*own, strict=True)]
        ratios = [a / b for a, b in zip(rounds[command], rounds[copies[0].command], strict=True)]
        low, median, high = statistics.quantiles(ratios)
        print(command)
        print("  median steps:", *(f"{statistics.median(times):.4f}" for times in own))
        print(f"  {median:.3f} times the baseline ({low:.3f} to {high:.3f} in half of the rounds)")
    print(len(copies[0].times), "rounds")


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
