import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from core.patterns import pattern
from core.shipped import DEFAULT_BUNDLE

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, **options):
    return subprocess.run(
        command(module, *arguments), capture_output=True, text=True, env=ENVIRONMENT, **options
    )


def call(main, *arguments):
    return main([str(argument) for argument in arguments])


def assert_one_line_error(result, *words):
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    for word in words:
        assert word in line


def difference(a, b):
    """Mean absolute difference, in grey levels."""
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def warmth(pictures):
    """Red minus blue, in grey levels."""
    return np.array([np.asarray(picture, float).mean((0, 1)) @ [1, 0, -1] for picture in pictures])


def write_pictures(folder, count, size=(64, 48), seed=0, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        Image.fromarray(pattern(*size, seed + index)).save(folder / f"{seed + index}{suffix}")
    return folder


def copy_of_shipped_bundle(folder, name="copy.bundle"):
    return shutil.copytree(DEFAULT_BUNDLE, folder / name, dirs_exist_ok=True)


def files_in(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )
