"""The plain install: a wheel outside the checkout, with its own dependencies and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support.common import ROOT, assert_one_line_error, files_in


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    shutil.copytree(
        ROOT,
        folder / "source",
        ignore=shutil.ignore_patterns(".*", "out", "runs", "build", "*.egg-info"),
    )
    # The plain install also runs on a newer Python than the extras allow.
    newest = shutil.which("python3.15") or sys.executable
    subprocess.run([newest, "-m", "venv", "--without-pip", "venv"], cwd=folder, check=True)
    interpreter = folder / "venv/bin/python"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            interpreter,
            "install",
            "-q",
            "--no-compile",
            folder / "source",
        ],
        check=True,
    )
    shutil.rmtree(folder / "source")

    def run(arguments, cwd, **variables):
        environment = {
            key: value
            for key, value in os.environ.items()
            if key not in ("PYTHONPATH", "CI", "XDG_CACHE_HOME", "ORT_DISABLE_TELEMETRY")
        }
        return subprocess.run(
            [interpreter, *arguments],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=environment | variables,
        )

    return run


def test_it_paints_with_no_torch_and_leaves_only_its_cache_at_home(python, photo, tmp_path):
    assert python(["-c", "import torch"], tmp_path).returncode
    (tmp_path / "home").mkdir()
    for style in ("photo.png", "starry-night"):
        result = python(
            f"-m runtime.infer --content photo.png --style {style} -o c.jpg".split(),
            tmp_path,
            HOME=str(tmp_path / "home"),
        )
        assert result.returncode == 0, result.stderr
    assert Image.open(tmp_path / "c.jpg").size == (96, 64)
    # OpenVINO's telemetry, when it is on, keeps its identifier there.
    assert {Path(name).parent.name for name in files_in(tmp_path / "home")} == {"stylepress"}


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("export.onnx pyramid-lite", "[export]"),
        ("export.parity pyramid-lite", "[export]"),
        ("core.train --preset pyramid --photos . --art . --out run", "[train]"),
        ("runtime.infer --content a.mp4 --style gold -o b.mp4", "[video]"),
        (
            "runtime.infer --content photo.png --style gold -o b.jpg --backend onnxruntime "
            "--device cpu",
            "[cpu]",
        ),
        ("runtime.studio --port 0", "[studio]"),
    ],
)
def test_a_missing_extra_is_named(python, photo, tmp_path, arguments, extra):
    assert_one_line_error(python(["-m", *arguments.split()], tmp_path), extra)
    assert files_in(tmp_path) == ["photo.png"]
