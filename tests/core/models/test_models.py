import runpy

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from core.errors import StylepressError
from core.models import checkpoint, load, save
from core.models.colour import Palette, colourise
from core.models.grids import average_to
from core.models.pixels import from_pixels
from core.tensor_files import TensorFormat
from tests.support.common import SHARED, needs_shared
from tests.support.weights import lively

SMALL = {
    "width": 32,
    "heads": 2,
    "hidden": 32,
    "position_width": 8,
    "image_decoder": ((8,), (8,), (8,), ()),
}
POSITIONS = ["ppe-attention", "ppe-concat", "cape", "sinusoidal", "none"]
MODELS = [lively("pyramid", position=position, **SMALL) for position in POSITIONS]
MODELS += [
    lively("stytr2", **SMALL),
    lively("tggan", stem=(8, 8), **SMALL),
    lively("pyramid-lite"),
    lively("tggan-lite"),
]
sides = st.integers(1, 90)


@pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{m.config.preset}-{m.config.position}")
@given(sides, sides, sides, sides)
def test_any_content_size_with_any_style_size(model, height, width, style_height, style_width):
    with torch.no_grad():
        painted = model(
            torch.rand(2, 3, height, width), torch.rand(1, 3, style_height, style_width)
        )
    assert painted.shape == (2, 3, height, width) and painted.isfinite().all()


@pytest.mark.parametrize("model", MODELS[:4], ids=POSITIONS[:4])
def test_every_weight_learns(model):
    model(torch.rand(1, 3, 128, 128), torch.rand(1, 3, 32, 32)).square().mean().backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("model", MODELS[-2:], ids=["pyramid-lite", "tggan-lite"])
@torch.no_grad()
def test_lite_models_see_only_their_neighbourhood_and_the_context(model):
    content, code = torch.rand(1, 3, 32, 640), model.encode_style(torch.rand(1, 3, 32, 32))
    whole = model.stylize(content, code)
    part = model.stylize(content[..., 256:], code, model.encode_context(content))
    torch.testing.assert_close(part[..., 192:], whole[..., 448:], atol=1e-4, rtol=0)


@given(sides, sides, st.integers(1, 20))
def test_average_to_is_adaptive_pooling(height, width, cells):
    grid = torch.rand(1, 2, height, width)
    torch.testing.assert_close(average_to(grid, cells), F.adaptive_avg_pool2d(grid, cells))


def test_a_palette_gives_white_noise_the_styles_mean_and_covariance():
    torch.manual_seed(0)
    style = (torch.randn(3, 3) @ torch.randn(3, 4096) / 4 + 0.4).reshape(1, 3, 64, 64)
    coloured = colourise(torch.randn(1, 3, 300, 300), Palette()(style))[0].flatten(1)
    torch.testing.assert_close(coloured.cov(), style[0].flatten(1).cov(), atol=0.01, rtol=0.02)
    torch.testing.assert_close(coloured.mean(1), style[0].mean((1, 2)), atol=0.01, rtol=0)
    grey = colourise(torch.randn(1, 3, 8, 8), Palette()(style[:, :1].expand(-1, 3, -1, -1)))
    assert grey.std(1).max() < 1e-4


@needs_shared
def test_a_published_stytr2_checkpoint_gives_its_authors_outputs(tmp_path):
    for part, state in runpy.run_path(SHARED / "tools/stytr2_weights.py")["state_dicts"](0).items():
        torch.save(state, tmp_path / f"{part}_iter_160000.pth")
    model = load(tmp_path)
    for size in (96, 200):
        stored = np.load(SHARED / f"data/stytr2/expected_{size}.npz")
        with torch.no_grad():
            painted = model(
                *(from_pixels(torch.from_numpy(stored[key])[None]) for key in ("content", "style"))
            )
        assert np.abs(painted[0].permute(1, 2, 0).numpy() - stored["output"]).max() < 1e-4


def test_a_checkpoint_comes_back_as_it_was_saved(tmp_path):
    save(MODELS[1], tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.config == MODELS[1].config
    torch.testing.assert_close(loaded.state_dict(), MODELS[1].state_dict(), atol=0, rtol=0)


def test_bad_checkpoints_name_their_cause(tmp_path, monkeypatch):
    safetensors.torch.save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    torch.save({"x": torch.ones(1)}, tmp_path / "pickle.pth")
    (tmp_path / "stytr2").mkdir()
    for part in ("embedding", "transformer", "decoder"):
        torch.save({"code": print}, tmp_path / f"stytr2/{part}_iter_1.pth")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "CHECKPOINT", TensorFormat("checkpoint", 2))
        save(MODELS[0], tmp_path / "newer")
    causes = {
        "absent": "no checkpoint at",
        "foreign": "another program's",
        "pickle.pth": "is not a checkpoint",
        "newer": "format version 2.*upgrade",
        "stytr2": "not a plain state dict",
        ".": "not a StyTr2 checkpoint",
    }
    for name, cause in causes.items():
        with pytest.raises(StylepressError, match=cause):
            load(tmp_path / name)
