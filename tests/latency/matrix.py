"""Each CPU backend and interface at each size: python -m tests.latency.matrix BUNDLE..."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from PIL import Image

from core.cli import table
from core.patterns import pattern
from core.shipped import find_bundle
from runtime import Stylizer
from runtime.timing import time_calls
from tests.latency.workloads import infer, photo
from tests.support.studio import running_studio

SIZES = ((256, 256), (512, 512), (1920, 1080), (3840, 2160))


def milliseconds(call, content):
    """The median of a second's calls after a first one, or the first if that is very long."""
    times = time_calls(lambda: call(content), 0)
    if times[0] < 3:
        times = time_calls(lambda: call(content), 1)
    return f"{1000 * np.median(times):.0f}"


def rows(bundle, backend, folder):
    """`stylize_array` reuses its style. The command and the server get its picture each time."""
    stylizer, art = Stylizer(bundle, backend, "cpu"), folder / "art.jpg"
    Image.fromarray(pattern(512, 512)).save(art)
    style = stylizer.encode_style(art)
    stylizer.stylize_array(pattern(64, 64), style)
    frames, jpegs = [np.array(photo(size)) for size in SIZES], []
    for size in SIZES:
        jpegs.append(folder / f"{size[0]}.jpg")
        photo(size).save(jpegs[-1])

    def row(interface, call, contents):
        return [stylizer, interface, *(milliseconds(call, content) for content in contents)]

    yield row("stylize_array", lambda frame: stylizer.stylize_array(frame, style), frames)
    runner = ("--engine", bundle, "--backend", backend, "--device", "cpu")
    yield row("command", lambda jpeg: infer(jpeg, folder / "out.jpg", *runner, style=art), jpegs)
    with running_studio(folder, *runner) as studio, httpx.Client(timeout=None) as http:

        def post(jpeg):
            files = {"content": jpeg.read_bytes(), "style": art.read_bytes()}
            http.post(f"{studio.url}/api/stylize", files=files).raise_for_status()

        post(jpegs[0])
        yield row("HTTP", post, jpegs)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        found = [
            row
            for bundle in sys.argv[1:]
            for backend in ("openvino", "onnxruntime")
            for row in rows(find_bundle(bundle).resolve(), backend, Path(scratch))
        ]
    print(table(["ms", "interface", *("{}x{}".format(*size) for size in SIZES)], found))
