import pytest
from hypothesis import settings
from PIL import Image

from core.patterns import pattern
from runtime import Stylizer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def stylizer():
    return Stylizer(device="cpu")


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "photo.png"
    Image.fromarray(pattern(96, 64)).save(path)
    return path
