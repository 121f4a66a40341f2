from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from core.errors import StylepressError
from core.patterns import pattern
from runtime import Style, Stylizer
from runtime.tiles import spans
from tests.support.common import difference

PHOTO = Image.fromarray(data.astronaut()).resize((192, 192))


@pytest.fixture(scope="module")
def paint(stylizer):
    return lambda style="great-wave", photo=PHOTO, **controls: np.asarray(
        stylizer.stylize(photo, style, **controls), float
    )


def left_half():
    mask = Image.new("L", (96, 96))
    mask.paste(255, (0, 0, 48, 96))
    return mask


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0.5, 1, 3]), st.booleans())
def test_the_result_has_the_contents_size(stylizer, width, height, brush_size, keep_colors):
    frame, controls = pattern(width, height), {"brush_size": brush_size, "keep_colors": keep_colors}
    painted = stylizer.stylize_array(frame, pattern(height, width), **controls)
    assert painted.shape == frame.shape and painted.dtype == np.uint8
    assert np.array_equal(
        painted, stylizer.stylize(Image.fromarray(frame), pattern(height, width), **controls)
    )


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_threads_each_get_their_own_picture(backend):
    stylizer = Stylizer(backend=backend, device="cpu")
    styles = [stylizer.encode_style(pattern(40, 40, seed)) for seed in range(3)]

    def work(index):
        return stylizer.stylize_array(pattern(40 + index % 4, 50, index), styles[index % 3])

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(work, range(24)))
    assert all(np.array_equal(result, work(index)) for index, result in enumerate(together))


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_reused_frame_buffer_is_read_afresh(backend):
    stylizer, frame = Stylizer(backend=backend, device="cpu"), pattern(32, 32)
    first = stylizer.stylize_array(frame, "gold")
    kept = first.copy()
    frame[:] = pattern(32, 32, 1)
    assert difference(stylizer.stylize_array(frame, "gold"), first) > 5
    assert np.array_equal(first, kept)


def test_strength(paint):
    assert difference(paint(strength=0), PHOTO) == 0
    assert difference(paint(), PHOTO) > 20
    assert difference(paint(strength=0.25), 0.25 * paint() + 0.75 * np.asarray(PHOTO)) < 1


def test_weights(paint):
    assert (
        difference(
            paint(["gold", "irises"], weights=[3, 1]), 0.75 * paint("gold") + 0.25 * paint("irises")
        )
        < 1
    )
    assert difference(paint(["gold", "irises"], weights=[0, 2]), paint("irises")) == 0


def test_masks(paint):
    left, right = np.s_[:, :90], np.s_[:, 102:]
    one = paint("gold", masks=[left_half()])
    assert (
        difference(one[left], paint("gold")[left])
        == difference(one[right], np.asarray(PHOTO)[right])
        == 0
    )
    cut_out = Image.new("RGBA", (96, 96))
    cut_out.putalpha(left_half().point(lambda value: 255 - value))
    two = paint(["gold", "irises"], masks=[left_half(), cut_out])
    assert (
        difference(two[left], paint("gold")[left])
        == difference(two[right], paint("irises")[right])
        == 0
    )


def test_keep_colors(paint):
    def chroma(pixels):
        return pixels - np.mean(pixels, 2, keepdims=True)

    photo, kept = np.asarray(PHOTO, float), paint(keep_colors=True)
    assert difference(chroma(kept), chroma(photo)) < difference(chroma(paint()), chroma(photo)) / 5
    assert difference(kept, photo) > 10


def test_size(stylizer, photo):
    sizes = [stylizer.stylize(photo, "gold", size=size).size for size in (48, 192, (300, 32))]
    assert sizes == [(48, 32), (192, 128), (48, 32)]


def test_brush_size_paints_as_if_the_photo_were_smaller(stylizer):
    small = stylizer.stylize(PHOTO, "great-wave", size=96)
    fine, coarse = (
        stylizer.stylize(PHOTO, "great-wave", brush_size=size).resize((96, 96)) for size in (1, 2)
    )
    assert difference(coarse, small) < difference(fine, small) / 2


def test_a_large_photo_looks_like_its_preview(stylizer):
    large = Image.fromarray(data.coffee()).resize((3200, 2400))
    preview = stylizer.stylize(large, "great-wave", size=1280)
    assert difference(stylizer.stylize(large, "great-wave").resize(preview.size), preview) < 2


def test_tiles_leave_no_seam():
    stylizer, photo = (
        Stylizer(device="cpu", precision="fp32"),
        Image.fromarray(data.coffee()).resize((800, 600)),
    )
    whole = np.asarray(stylizer.stylize(photo, "great-wave"), float)
    stylizer.bundle.manifest.max_pixels, canvas = 512 * 512, 512 / (800 * 600) ** 0.5
    error = np.abs(whole - stylizer.stylize(photo, "great-wave", brush_size=canvas)).mean(2)
    assert 0 < error.mean() < 0.5 and max(error.mean(0).max(), error.mean(1).max()) < 1


@given(st.integers(1, 20_000), st.sampled_from([256, 320, 1024, 1440]), st.sampled_from([8, 32]))
def test_tiles_cover_every_pixel_and_start_on_the_grid(length, tile, stride):
    covered = 0
    for start, end, overlap in spans(length, tile, stride):
        assert start % stride == 0 and start + overlap == covered < end <= start + tile
        covered = end
    assert covered == length


def test_transparency_is_kept_and_what_it_hides_is_not_painted(paint):
    visible, secret = PHOTO.copy(), PHOTO.copy()
    secret.paste("lime", (110, 0, 192, 192))
    for picture in (visible, secret):
        picture.putalpha(left_half().resize(PHOTO.size))
    assert difference(paint(photo=visible)[..., 3], visible.getchannel("A")) == 0
    assert difference(paint(photo=visible), paint(photo=secret)) == 0


def test_a_style_picture_is_shrunk_to_512_and_never_enlarged(stylizer, monkeypatch):
    shapes = []
    monkeypatch.setattr(stylizer.backend, "encode", lambda styles: shapes.append(styles.shape[1:3]))
    for size in ((2048, 1024), (30, 20)):
        stylizer.encode_style(Image.new("RGB", size))
    assert shapes == [(256, 512), (20, 30)]


def test_a_saved_code_paints_the_same_and_another_models_is_refused(
    stylizer, paint, photo, tmp_path
):
    style = stylizer.encode_style(photo)
    style.save(tmp_path / "mine")
    assert difference(paint(tmp_path / "mine"), paint(photo)) == 0
    replace(style, preset="tggan", model_id="abc").save(tmp_path / "other.style")
    with pytest.raises(
        StylepressError, match="other.style was made by tggan abc, and this bundle is pyramid-lite"
    ):
        paint(Style.load(tmp_path / "other.style"))


@pytest.mark.parametrize(
    ("controls", "cause"),
    [
        ({"strength": 1.5}, "strength is 1.5"),
        ({"strength": float("nan")}, "strength is nan"),
        ({"weights": [0]}, "at least one above 0"),
        ({"weights": [1, 2]}, "1 styles and 2 weights"),
        ({"masks": [Image.new("L", (100, 50))]}, "mask is 100x50"),
        ({"brush_size": 0}, "brush size is 0"),
        ({"size": 20_000}, "250 megapixels"),
        ({"style": "no-such"}, "one of .*gold"),
    ],
)
def test_bad_controls_name_their_cause(paint, controls, cause):
    with pytest.raises(StylepressError, match=cause):
        paint(**controls)


@pytest.mark.parametrize(
    "frame", [np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8), np.zeros((0, 4, 3), np.uint8)]
)
def test_a_wrong_array_is_refused(stylizer, frame):
    with pytest.raises(StylepressError, match="the array"):
        stylizer.stylize_array(frame, "gold")
