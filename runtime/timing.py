"""Timing calls, and contestants. Each has a process, so that its peak memory is its own."""

import multiprocessing
import os
import pkgutil
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

MIN_TURNS = 5
TURN_SECONDS = 0.5
STYLE_SIZE = (512, 512)

type Task = dict[str, Any]
# What really ran, and the call to time.
type Prepared = tuple[str, Callable[[], object]]

# In a contestant's process, what it has prepared.
_prepared: Prepared


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux that figure would start at the parent's, which a child inherits.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """The seconds of each call, of one at least."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def summary(times: list[float]) -> dict[str, float]:
    return {
        "runs": len(times),
        "p50_ms": 1000 * float(np.percentile(times, 50)),
        "p95_ms": 1000 * float(np.percentile(times, 95)),
        "pictures_per_s": len(times) / sum(times),
    }


def _prepare(function: str, task: Task) -> str:
    global _prepared
    # What libraries print would spoil the report.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _prepared = pkgutil.resolve_name(function)(task)
    _prepared[1]()
    _take_turn(task["seconds"] / 4)
    return _prepared[0]


def _take_turn(seconds: float) -> list[float]:
    return time_calls(_prepared[1], seconds)


class Contestant(ProcessPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.times: list[float] = []

    def prepare(self, function: str, task: Task) -> None:
        """`function` goes by name, since this process may not import it."""
        self.runner = self.submit(_prepare, function, task).result()

    def take_turn(self, seconds: float) -> float:
        times = self.submit(_take_turn, seconds).result()
        self.times += times
        return float(np.median(times))

    def figures(self) -> dict[str, Any]:
        peak = self.submit(peak_megabytes).result()
        return {"runner": self.runner} | summary(self.times) | {"peak_mb": peak}


def race(ours: Contestant, rival: Contestant, seconds: float) -> float:
    """The rival's time over ours. They take turns, since a shared machine's speed drifts."""
    turn = min(TURN_SECONDS, seconds / MIN_TURNS)
    ratios: list[float] = []
    while len(ratios) < MIN_TURNS or sum(rival.times) < seconds:
        ratios.append(rival.take_turn(turn) / ours.take_turn(turn))
    return float(np.median(ratios))
