import pytest

from core import train
from core.training import perceptual
from tests.support.common import call, write_pictures
from tests.support.networks import small_vgg
from tests.support.train import SMALL


@pytest.fixture
def arguments(tmp_path):
    photos, art = (
        write_pictures(tmp_path / "photos", 8),
        write_pictures(tmp_path / "art", 8, seed=50),
    )
    return ["--photos", photos, "--art", art, *SMALL]


@pytest.fixture
def train_here(arguments, monkeypatch):
    monkeypatch.setattr(perceptual, "pretrained", small_vgg)
    return lambda *more: call(train.main, *arguments, *more)
