"""Runs every command in the README and the docs, but for those that say they need a GPU."""

import configparser
import importlib
import re
import shlex
import subprocess

import pytest
from PIL import Image

from core.bundle import Bundle
from core.metrics import measures
from core.patterns import pattern
from core.ratings import append_rating
from core.training import perceptual
from tests.support.common import ROOT, copy_of_shipped_bundle, write_pictures
from tests.support.networks import small_vgg, untrained
from tests.support.studio import running_studio
from tests.support.train import SMALL

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each has a test of its own, or is this suite.
RUN_ELSEWHERE = ("make test", "make demo", "curl ", "python -m runtime.bench")
# The long commands, cut short.
SHORTER = {
    "calib.quantize": ["--size", "64", "--for-gpu", "--min-psnr", "20"],
    "core.train": ["--steps", "1", *SMALL],
    "core.evaluate": ["--size", "32", "--pairs", "6"],
    "export.parity": ["--sizes", "64x48"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the docs speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(perceptual, "pretrained", small_vgg)
    monkeypatch.setattr(measures, "pretrained", untrained)
    monkeypatch.setattr("core.training.data.VALIDATION_PAIRS", 2)
    # The slow parts of export and calibration, which `make demo` and the parity suite do run.
    monkeypatch.setattr(
        "export.bundling.write_bundle",
        lambda _, name: Bundle.open(copy_of_shipped_bundle(tmp_path, name)),
    )
    monkeypatch.setattr("export.audit.audit", lambda *_: {"style": set(), "content": set()})
    for seed, name in enumerate(["photo.jpg", "painting.jpg", "sky.png"]):
        Image.fromarray(pattern(64, 48, seed)).save(name)
    Image.open("photo.jpg").save(
        "clip.gif", save_all=True, append_images=[Image.open("sky.png")], duration=50
    )
    for seed, folder in enumerate(["photos", "art/ink", "art/oil", "marked", "built-in"]):
        write_pictures(tmp_path / folder, 3, seed=10 * seed)
    for index in range(12):
        append_rating(
            tmp_path / "ratings/ratings.csv", "", "", f"../photos/{index % 3}.png", 1 + index % 3
        )
    for name in ("pyramid-lite.bundle", "model.bundle"):
        copy_of_shipped_bundle(tmp_path, name)
    return tmp_path


def execute(line, desk):
    words = shlex.split(line.replace("torchrun --nproc-per-node 2", "python"), comments=True)
    if words[:2] == ["pip", "install"]:
        # `make test` and the installation test do the installing.
        setup = configparser.ConfigParser()
        setup.read(ROOT / "setup.cfg")
        assert set(re.findall(r"\w+", words[2])) <= set(setup["options.extras_require"])
    elif words[:3] == ["python", "-m", "runtime.studio"]:
        with running_studio(desk, *words[3:]) as studio:
            assert studio.process.poll() is None
    elif "--ray" in words:
        assert importlib.import_module(words[2]).make_parser().parse_args(words[3:]).ray == "local"
    else:
        assert words[:2] == ["python", "-m"], line
        importlib.import_module(words[2]).main(words[3:] + SHORTER.get(words[2], []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_code_and_links(page, desk):
    for block in blocks(page, "sh"):
        for line in [] if "# needs a GPU" in block else block.replace("\\\n", "").splitlines():
            if not line.startswith(RUN_ELSEWHERE):
                execute(line, desk)
    for block in blocks(page, "python"):
        exec(block, {})
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


def test_make_demo():
    if not (ROOT / ".venv").exists():
        pytest.skip("make has not set up .venv")
    # Told that its extras are installed, which `make test` has done.
    # The benchmark's own test runs the baselines.
    make = ["make", "-o", ".venv/demo", "demo", "BENCH=--seconds 0.2 --no-baselines"]
    result = subprocess.run(make, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "PSNR dB" in result.stdout and "p50 ms" in result.stdout
    assert Image.open(ROOT / "out/painted.png").size == (512, 512)
