"""What `oversub exec` costs a program that fits: `python overhead.py OVERSUB decode.py`.

Copies of the program, alone and under `exec`, take one step each in turn on one CPU. So a host that
slows down for a while slows all of them alike. The GPU must hold all the copies.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


class Copy:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            [*command, "--turns"],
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
            sys.exit(f"{self.process.args!r} ended with status {self.process.wait()}")
        return float(answer)

    def pin_to(self, cpu: int) -> None:
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {cpu})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3, help="copies of each kind")
    parser.add_argument("--seconds", type=float, default=20.0, help="how long to take turns")
    parser.add_argument("oversub")
    parser.add_argument("program")
    arguments = parser.parse_args()
    alone = [sys.executable, arguments.program]
    commands = [alone, [arguments.oversub, "exec", "--", *alone]]
    copies = [Copy(command) for command in commands * arguments.pairs]
    for copy in copies:
        copy.step()
        copy.pin_to(max(os.sched_getaffinity(0)))
    end = time.perf_counter() + arguments.seconds
    while time.perf_counter() < end:
        for copy in copies:
            copy.times.append(copy.step())
    for copy in copies:
        copy.process.communicate()
    kinds = {"alone": copies[0::2], "exec": copies[1::2]}
    for name, kind in kinds.items():
        print(name, *(f"{statistics.median(copy.times):.6f}" for copy in kind))
    without, under = (zip(*(copy.times for copy in kind), strict=True) for kind in kinds.values())
    ratios = [sum(ours) / sum(own) for ours, own in zip(under, without, strict=True)]
    low, median, high = statistics.quantiles(ratios)
    print(f"exec over alone {median:.4f}, quartiles {low:.4f} {high:.4f}, {len(ratios)} rounds")


if __name__ == "__main__":
    main()
