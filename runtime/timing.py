"""Timing one contestant in a process of its own, so that its peak memory is its own."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from core.errors import StylepressError

MIN_RUNS = 3
STYLE_SIZE = (512, 512)

Task = dict[str, Any]
# What really ran, and the call to time.
Prepared = tuple[str, Callable[[], object]]


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux that figure would start at the parent's, which a child inherits.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(call: Callable[[], object], seconds: float) -> dict[str, float]:
    warm_by = time.perf_counter() + seconds / 4
    call()
    while time.perf_counter() < warm_by:
        call()
    times: list[float] = []
    while len(times) < MIN_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return {
        "runs": len(times),
        "p50_ms": 1000 * float(np.percentile(times, 50)),
        "p95_ms": 1000 * float(np.percentile(times, 95)),
        "pictures_per_s": len(times) / sum(times),
        "peak_mb": peak_megabytes(),
    }


def work(prepare: Callable[[Task], Prepared]) -> None:
    """The body of a contestant's process: a task in its argument, a result on its last line."""
    task = json.loads(sys.argv[1])
    try:
        runner, call = prepare(task)
        result = {"runner": runner} | measure(call, task["seconds"])
    except (StylepressError, ModuleNotFoundError) as error:
        result = {"skipped": str(error).partition(";")[0]}
    print(json.dumps(result))
