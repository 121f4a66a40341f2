"""The studio in a browser and under load: python -m tests.latency.studio_load [SECONDS]"""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage import data

from core import shipped
from core.images import encode_picture
from core.patterns import pattern
from runtime import Stylizer
from tests.support.studio import chromium, running_studio

CLIENTS, KINDS = 8, 32
CLICK_TO_PICTURE = """async name => {
    const image = () => [...document.querySelectorAll("#result img")].pop();
    const before = image().src, start = performance.now();
    document.querySelector(`input[value="${name}"]`).click();
    while (image()?.src == before || !image()?.complete) await new Promise(r => setTimeout(r, 5));
    return performance.now() - start;
}"""


def clicks(studio):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for size in ((512, 512), (1920, 1080), (4000, 3000)):
            Image.fromarray(data.coffee()).resize(size).save(studio.folder / "photo.jpg")
            page = browser.new_page()
            page.goto(studio.url)
            page.locator("#photo input[type=file]").set_input_files(studio.folder / "photo.jpg")
            page.get_by_text("public domain").wait_for()
            times = []
            for name in shipped.styles():
                time.sleep(0.5)
                times.append(page.evaluate(CLICK_TO_PICTURE, name))
            print(
                f"{size}: click to picture, median {np.median(times):.0f} ms, worst "
                f"{max(times):.0f} ms"
            )
            page.close()


def load(studio, seconds):
    stylizer, names, cases = Stylizer(), list(shipped.styles()), []
    for index in range(KINDS):
        jpeg, name = (
            encode_picture(Image.fromarray(pattern(512, 512, index)), "JPEG"),
            names[index % len(names)],
        )
        cases.append(
            (
                jpeg,
                name,
                encode_picture(stylizer.stylize(Image.open(io.BytesIO(jpeg)), name), "JPEG"),
            )
        )
    end = time.perf_counter() + seconds

    def client(seed):
        rng, results = np.random.default_rng(seed), []
        with httpx.Client() as http:
            while (start := time.perf_counter()) < end:
                jpeg, name, expected = cases[rng.integers(KINDS)]
                reply = http.post(
                    f"{studio.url}/api/stylize", files={"content": jpeg}, data={"style": name}
                )
                results.append((1000 * (time.perf_counter() - start), reply.content == expected))
        return results

    with ThreadPoolExecutor(CLIENTS) as pool:
        runs, memory = pool.map(client, range(CLIENTS)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(psutil.Process(studio.process.pid).memory_info().rss / 1e6))
        times, right = np.concatenate(list(runs)).T
    print(
        f"{len(times)} replies, {right.sum():.0f} byte for byte right, {len(times) / seconds:.1f} "
        "a second; "
        f"p50 {np.median(times):.0f} ms, p95 {np.percentile(times, 95):.0f} ms; "
        f"MB over time {memory}"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, running_studio(Path(scratch)) as running:
        load(running, float(sys.argv[1]) if sys.argv[1:] else 60)
        clicks(running)
