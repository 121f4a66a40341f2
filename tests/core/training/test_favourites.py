import pytest
from PIL import Image

from core.errors import StylepressError
from core.training.trainer import Trainer


def test_favourites_have_every_third_step_to_themselves(train_here, tmp_path, monkeypatch):
    passes, steps = Trainer.forward_and_backward, []

    def recorded(trainer, photos, art, weights):
        steps.append((bool(art.pixels.min() == 1), float(weights["content"] / weights["colour"])))
        return passes(trainer, photos, art, weights)

    monkeypatch.setattr(Trainer, "forward_and_backward", recorded)
    (favourites := tmp_path / "favourites").mkdir()
    settings = [f"favourites={favourites}", "favourite_freedom=2", "jittered_share=0", "content=4"]
    settings += ["--init", "pyramid-lite", "--steps", 6, "--out", tmp_path / "run"]
    with pytest.raises(StylepressError, match="favourites has no pictures"):
        train_here(*settings)
    Image.new("RGB", (64, 64), "white").save(favourites / "white.png")
    train_here(*settings)
    assert steps == 2 * [(False, 1), (False, 1), (True, 0.5)]
