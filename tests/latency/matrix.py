"""Each CPU backend at each size, by default settings: python -m tests.latency.matrix BUNDLE..."""

import sys
import time

import numpy as np

from core.cli import table
from core.patterns import pattern
from runtime import Stylizer
from tests.latency.workloads import photo

SIZES = ((256, 256), (512, 512), (1920, 1080), (3840, 2160))


def milliseconds(stylizer, style, size):
    """The median of a second's calls, or one call if that takes longer."""
    frame, times = np.array(photo(size)), []
    while sum(times) < 1:
        start = time.perf_counter()
        stylizer.stylize_array(frame, style)
        times.append(time.perf_counter() - start)
    return f"{1000 * np.median(times):.0f}"


def row(bundle, backend):
    stylizer = Stylizer(bundle, backend, "cpu")
    style = stylizer.encode_style(pattern(512, 512))
    stylizer.stylize_array(pattern(64, 64), style)
    return [stylizer, *(milliseconds(stylizer, style, size) for size in SIZES)]


if __name__ == "__main__":
    rows = [row(bundle, name) for bundle in sys.argv[1:] for name in ("openvino", "onnxruntime")]
    print(table(["ms", *("{}x{}".format(*size) for size in SIZES)], rows))
