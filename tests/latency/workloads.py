"""Whole jobs through the commands that users call: python -m tests.latency.workloads [CLIP...]"""

import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from skimage import data

from core.images import encode_picture
from runtime import Stylizer
from runtime.timing import time_calls
from tests.support.common import ENVIRONMENT, command

# In a process of its own, since a child's peak memory starts at its parent's.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
assert status == 0
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
"""


def infer(content, output, *more, style="starry-night"):
    """Seconds and peak megabytes."""
    arguments = command(
        "runtime.infer", "--content", content, "--style", style, "-o", output, *more
    )
    return tuple(
        map(
            float,
            subprocess.check_output(
                [sys.executable, "-c", LAUNCHER, *arguments], env=ENVIRONMENT
            ).split(),
        )
    )


def photo(size):
    return Image.fromarray(data.coffee()).resize(size)


def start_up(folder):
    photo((512, 512)).save(folder / "small.jpg")
    times = [infer(folder / "small.jpg", folder / "out.jpg")[0] for _ in range(5)]
    print(f"command start to a 512x512 picture: {np.median(times):.2f} s")


def overhead(stylizer):
    frame, style = np.array(photo((512, 512))), stylizer.encode_style("starry-night")
    calls = (
        lambda: stylizer.stylize_array(frame, style),
        lambda: stylizer.backend.paint(frame[None], style.tensors),
    )
    ours, bare = 1000 * np.median([[time_calls(c, 0)[0] for c in calls] for _ in range(100)], 0)
    print(f"stylize_array {ours:.1f} ms, the bare backend call {bare:.1f} ms")


def many_jpegs(folder, stylizer):
    (folder / "many").mkdir()
    picture, style = photo((1024, 768)), stylizer.encode_style("starry-night")
    jpeg, frame = encode_picture(picture, "JPEG"), np.array(picture)
    for index in range(200):
        (folder / f"many/{index}.jpg").write_bytes(jpeg)
    model = 200 * np.median(time_calls(lambda: stylizer.stylize_array(frame, style), 4))
    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda _: encode_picture(Image.open(io.BytesIO(jpeg)), "JPEG"), range(200)))
    codecs = time.perf_counter() - start
    seconds = infer(folder / "many", folder / "painted")[0]
    print(
        f"200 JPEGs of 1024x768: {seconds:.1f} s; "
        f"the model {model:.1f} s, the codecs {codecs:.1f} s"
    )


def large_photos(folder):
    for size, finest in (((4000, 3000), 0.32), ((8000, 6000), 0.16)):
        photo(size).save(folder / "large.jpg")
        for brush in (1, finest):
            seconds, megabytes = infer(
                folder / "large.jpg", folder / "out.jpg", "--brush-size", brush
            )
            print(f"{size[0]}x{size[1]}, brush size {brush}: {seconds:.1f} s, {megabytes:.0f} MB")


def clip(folder, source):
    import av

    seconds, megabytes = infer(source, folder / "out.mp4")
    changes, last = [], None
    with av.open(source) as before, av.open(folder / "out.mp4") as after:
        for frames in zip(before.decode(video=0), after.decode(video=0), strict=True):
            pair = np.stack([frame.to_ndarray(format="gray") for frame in frames]).astype(np.int16)
            if last is not None:
                # Still: the source moves by two grey levels at most.
                moved, painted = np.abs(pair - last)
                changes.append((painted[moved <= 2].sum(), (moved <= 2).sum()))
            last = pair
    print(
        f"{Path(source).name}: {(len(changes) + 1) / seconds:.0f} frames/s, {megabytes:.0f} MB; "
        f"still pixels move {np.divide(*np.sum(changes, 0)):.2f} grey levels a frame"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        start_up(Path(scratch))
        overhead(Stylizer())
        many_jpegs(Path(scratch), Stylizer())
        large_photos(Path(scratch))
        for source in sys.argv[1:]:
            clip(Path(scratch), source)
