from dataclasses import replace

import pytest
import torch
from PIL import Image

from core.errors import StylepressError
from core.training.data import Folders
from core.training.recipes import Recipe
from tests.support.common import write_pictures


def test_favourites_make_up_their_share_of_the_styles_and_nothing_else(tmp_path):
    pictures, favourites = write_pictures(tmp_path / "pictures", 4), tmp_path / "favourites"
    recipe = Recipe(batch=200, crop=32, style_crop=32, favourites=str(favourites))
    favourites.mkdir()
    with pytest.raises(StylepressError, match="favourites has no pictures"):
        Folders(pictures, pictures, recipe)
    Image.new("RGB", (40, 40), "white").save(favourites / "white.png")

    def share_of_white(batch):
        return float((batch.flatten(1).amin(1) > 0.99).to(torch.float).mean())

    for share in (0.2, 0.7):
        folders = Folders(pictures, pictures, replace(recipe, favourite_share=share))
        photos, art = (crops[0][0] for crops in folders.training(process=0))
        assert share_of_white(art) == pytest.approx(share, abs=0.08)
        assert not any(map(share_of_white, [photos, *folders.validation()]))
