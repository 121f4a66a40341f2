"""What users stored with an earlier edition of a shipped model works with today's."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from core import shipped
from core.errors import StylepressError
from core.patterns import pattern
from export.ship import fit_migration
from runtime import Stylizer
from runtime.migration import MIGRATION, migrate
from runtime.styles import Style

FIRST_EDITION = "e3f05b85fca30cff"


def test_a_linear_change_of_code_is_recovered(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"keys0": (5, 4), "values0": (5, 4), "modulation": (6,), "palette": (4, 3)}
    old = {name: rng.normal(size=(200, *shape)).astype("f") for name, shape in shapes.items()}
    new = old | {
        "keys0": old["values0"] - 1,
        "values0": old["keys0"] + old["values0"],
        "modulation": old["modulation"][:, ::-1] + old["palette"][:, 0, :1],
    }
    safetensors.numpy.save_file(fit_migration(old, new), tmp_path / "map", MIGRATION.metadata())
    for name, found in migrate(old, tmp_path / "map").items():
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, new[name], atol=0.02)


@pytest.mark.parametrize(
    ("model", "edition"),
    [
        ("pyramid-lite", FIRST_EDITION),
        ("pyramid-lite", "8abe0e0fcbebb740"),
        ("pyramid-lite", "d2cb6e2de05b742d"),
        ("tggan-lite", "1d6d2410a75ae10f"),
        ("tggan-lite", "73004e6eb7dcd4d4"),
    ],
)
def test_codes_of_each_earlier_edition_paint_as_their_pictures_do_today(model, edition):
    stylizer = Stylizer(model, device="cpu")
    frame, names = pattern(128, 96), list(shipped.styles(edition))
    today = np.stack([stylizer.stylize_array(frame, name) for name in names]).astype(int)
    assert len(names) == 8 and stylizer.bundle.manifest.model_id != edition
    for index, path in enumerate(shipped.styles(edition).values()):
        errors = np.abs(stylizer.stylize_array(frame, path) - today).mean((1, 2, 3))
        assert errors.argmin() == index and errors[index] < 6


def test_a_damaged_old_code_and_another_familys_are_refused(stylizer):
    old = Style.load(shipped.styles(FIRST_EDITION)["gold"])
    with pytest.raises(StylepressError, match="damaged"):
        stylizer.encode_style(replace(old, tensors={"palette": old.tensors["palette"]}))
    with pytest.raises(StylepressError, match="this bundle is tggan-lite"):
        Stylizer("tggan-lite").encode_style(old)


def test_a_bundle_of_the_first_edition_keeps_its_built_in_styles():
    stylizer = Stylizer(device="cpu")
    stylizer.bundle.manifest.model_id = FIRST_EDITION
    assert stylizer.encode_style("gold").model_id == FIRST_EDITION
    assert len(stylizer.built_in_styles()) == 8
