"""The cache of compiled graphs."""

import numpy as np
import pytest

from core.patterns import pattern
from runtime import Stylizer, cache
from runtime.backends.openvino import OpenVino
from tests.support.common import copy_of_shipped_bundle, files_in


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache"


def paint(bundle=None, precision=None):
    stylizer = Stylizer(bundle, "openvino", precision=precision)
    return stylizer.stylize_array(pattern(96, 64), "gold")


def test_a_second_start_compiles_nothing_and_paints_the_same(folder, monkeypatch):
    first = paint()
    monkeypatch.delattr(OpenVino, "compile")
    np.testing.assert_array_equal(paint(), first)


def test_each_model_and_precision_has_an_entry_of_its_own(folder):
    paint(precision="fp32")
    paint(precision="fp16")
    paint("tggan-lite", "fp32")
    assert len(files_in(folder)) == 3


def test_a_damaged_entry_is_made_again(folder):
    first = paint()
    (path,) = folder.glob("*/*")
    whole = path.read_bytes()
    damaged = whole[:100_000] + bytes(100_000) + whole[200_000:]
    path.write_bytes(damaged)
    np.testing.assert_array_equal(paint(), first)
    assert path.read_bytes() != damaged


def test_it_paints_when_the_cache_cannot_be_written(folder):
    folder.write_text("a file is in the way")
    assert paint().std() > 0


def test_a_users_own_weights_are_not_copied_there(folder, tmp_path):
    paint(copy_of_shipped_bundle(tmp_path))
    assert not folder.exists()


def test_it_paints_for_a_user_without_a_home(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert paint().std() > 0
    assert not files_in(tmp_path)
