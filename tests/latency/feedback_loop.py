"""From clicks to a fine-tuned bundle: python -m tests.latency.feedback_loop PHOTOS ART

The rater is simulated: it gives more stars to warmer pictures.
"""

import io
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from core import shipped
from core.ratings import read_ratings
from core.training.data import split_folder
from runtime import Stylizer
from tests.support.common import ENVIRONMENT, command, warmth
from tests.support.studio import chromium, running_studio

STEPS = 150


def rate_by_clicking(studio, photos):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for photo in photos:
            page = browser.new_page()
            page.goto(studio.url)
            page.locator("#photo input[type=file]").set_input_files(photo)
            page.get_by_text("public domain").wait_for()
            result = page.locator("#result img").last
            for name in shipped.styles():
                before = result.get_attribute("src")
                page.get_by_label(name).check()
                expect(result).not_to_have_attribute("src", before)
                picture = Image.open(io.BytesIO(httpx.get(result.get_attribute("src")).content))
                stars = int(np.clip(round(2.5 + warmth([picture])[0] / 30), 1, 5))
                page.locator("#rating").get_by_label(str(stars), exact=True).check()
                page.wait_for_timeout(200)
            page.close()


if __name__ == "__main__":
    photos, art = map(Path, sys.argv[1:])
    (training_photos, unseen_photos), (_, unseen_art) = split_folder(photos), split_folder(art)
    with TemporaryDirectory() as scratch, running_studio(folder := Path(scratch)) as studio:
        rate_by_clicking(studio, training_photos[:4])
        ratings = folder / "ratings/ratings.csv"
        print(len(read_ratings(ratings)), "ratings")
        options = f"--init pyramid-lite --perceptual vgg16 --steps {STEPS} --set reuse=2".split()
        for step in (
            (
                "core.train",
                *options,
                "--ratings",
                ratings,
                "--photos",
                photos,
                "--art",
                art,
                "--out",
                folder / "run",
            ),
            ("export.onnx", folder / "run/model.safetensors", "-o", folder / "tuned.bundle"),
        ):
            subprocess.run(command(*step), check=True, env=ENVIRONMENT)
        before, after = (
            warmth(
                [stylizer.stylize(*pair) for pair in zip(unseen_photos, unseen_art, strict=False)]
            )
            for stylizer in (Stylizer(), Stylizer(folder / "tuned.bundle"))
        )
        print(
            f"red minus blue on {len(after)} unseen pairs: {before.mean():.1f} to "
            f"{after.mean():.1f}; {(after > before).sum()} got warmer"
        )
