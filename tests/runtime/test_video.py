from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, ColorTrc
from PIL import Image
from skimage import data

from core.errors import StylepressError
from core.patterns import pattern
from runtime import infer
from runtime.video import DEPTH, ahead
from runtime.video.reading import Frame, Reader
from tests.support.common import SHARED, call, difference, files_in, needs_shared

SCENE = np.asarray(Image.fromarray(data.coffee()).resize((240, 160)))
MILLISECOND = Fraction(1, 1000)


def write_clip(path, frames, times=None, codec="libx264", audio=None, rotation=0, **tags):
    times = times or range(0, 40 * len(frames), 40)
    options = {"movflags": "faststart"} if codec == "libx264" else {}
    with av.open(path, "w", container_options=options) as container:
        container.metadata["location"] = "+48.8577+002.2950/"
        video = container.add_stream(codec, 25, {"crf": "8"})
        video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
        video.time_base = video.codec_context.time_base = MILLISECOND
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
        if rotation:
            video.set_display_rotation(rotation)
        if audio:
            sound = container.add_stream(audio, 48_000, layout="mono")
            tone = np.sin(np.arange(48 * times[-1]) * 2 * np.pi * 440 / 48_000, dtype=np.float32)
            block = av.AudioFrame.from_ndarray(tone[None] / 2, "flt", "mono")
            block.sample_rate, block.pts = 48_000, 0
            container.mux(sound.encode(block) + sound.encode(None))
        for pixels, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format="yuv420p", dst_color_range=tags.get("color_range")
            )
            frame.pts, frame.time_base = time, MILLISECOND
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def frames_of(path):
    return [item.pixels for item in Reader(path).items(()) if isinstance(item, Frame)]


def times_of(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def pitch_and_seconds(path):
    with av.open(path) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return np.abs(np.fft.rfft(samples)).argmax() * 48_000 / len(samples), len(samples) / 48_000


@pytest.mark.parametrize(
    ("source", "codec", "audio"),
    [("in.MOV", "libx264", "aac"), ("in.webm", "libvpx-vp9", "libopus")],
)
@pytest.mark.parametrize("target", ["out.mp4", "out.mov", "out.webm", "out.gif"])
def test_sound_and_uneven_timestamps_survive(stylizer, tmp_path, source, codec, audio, target):
    times, frame = [0, 40, 60, 200, 240, 700, 740, 1000], SCENE[:48, :64]
    source, target = (
        write_clip(tmp_path / source, [frame] * 8, times, codec, audio),
        tmp_path / target,
    )
    call(infer.main, "--content", source, "--style", "gold", "-o", target)
    assert times_of(target) == pytest.approx(times_of(source), abs=0.011)
    assert (
        difference(frames_of(target)[0], stylizer.stylize_array(frames_of(source)[0], "gold")) < 6
    )
    assert b"48.8577" not in target.read_bytes()
    if target.suffix != ".gif":
        assert pitch_and_seconds(target) == pytest.approx((440, 1), rel=0.06)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    clean, latin = write_clip(tmp_path / "clean.mp4", [SCENE]), tmp_path / "latin.mp4"
    assert b"VideoHandler" in clean.read_bytes()
    latin.write_bytes(clean.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    np.testing.assert_array_equal(frames_of(latin), frames_of(clean))


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_rotation_is_applied(stylizer, tmp_path, rotation):
    stylizer.stylize_video(
        write_clip(tmp_path / "in.mp4", [SCENE], rotation=rotation),
        tmp_path / "out.mp4",
        "gold",
        strength=0,
    )
    with av.open(tmp_path / "out.mp4") as container:
        assert next(container.decode(video=0)).rotation == 0
    assert (
        difference(
            frames_of(tmp_path / "out.mp4")[0], Image.fromarray(SCENE).rotate(rotation, expand=True)
        )
        < 6
    )


@pytest.mark.parametrize("colour_range", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize("target", ["out.mp4", "out.webm"])
def test_colours_and_their_range_survive(stylizer, tmp_path, colour_range, target):
    bars = np.array(
        [[[0, 0, 0], [255, 255, 255], [20, 20, 20], [200, 40, 40], [40, 200, 40]]], np.uint8
    )
    source = write_clip(
        tmp_path / "in.mp4", [bars.repeat(32, 0).repeat(32, 1)], color_range=colour_range
    )
    stylizer.stylize_video(source, tmp_path / target, "gold", strength=0)
    with av.open(tmp_path / target) as container:
        frame = next(container.decode(video=0))
    black = frame.to_ndarray()[16, 16]
    assert (frame.color_range, frame.colorspace) == (colour_range, 1)
    assert abs(int(black) - (0 if colour_range == ColorRange.JPEG else 16)) <= 1
    assert np.abs(frames_of(tmp_path / target)[0][16, 16::32] - bars[0].astype(int)).max() <= 4


def test_hdr_is_tone_mapped(tmp_path):
    plain = write_clip(tmp_path / "plain.mp4", [SCENE])
    hdr = write_clip(
        tmp_path / "hdr.mp4", [SCENE], color_trc=ColorTrc.ARIB_STD_B67, color_primaries=9
    )
    assert 5 < difference(frames_of(hdr)[0], frames_of(plain)[0]) < 60


def test_an_animated_gif_of_odd_size(tmp_path):
    first, *rest = (Image.fromarray(pattern(51, 33, seed)) for seed in range(3))
    first.save(
        tmp_path / "in.gif", save_all=True, append_images=rest, duration=[100, 500, 300], loop=0
    )
    for name, shape in {"out.gif": (33, 51), "out.webm": (33, 51), "out.mp4": (34, 52)}.items():
        call(infer.main, "--content", tmp_path / "in.gif", "--style", "gold", "-o", tmp_path / name)
        assert [frame.shape[:2] for frame in frames_of(tmp_path / name)] == [shape] * 3
        with av.open(tmp_path / name) as container:
            assert container.duration / av.time_base == pytest.approx(0.9, abs=0.02)


def flicker(frames):
    return np.mean([difference(a, b) for a, b in zip(frames, frames[1:], strict=False)])


def test_a_still_scene_stays_still(stylizer):
    noise = np.random.default_rng(0).normal(0, 2, (12, *SCENE.shape))
    frames = list((SCENE + noise).clip(0, 255).astype(np.uint8))
    one_by_one = flicker([stylizer.stylize_array(frame, "great-wave") for frame in frames])
    assert flicker(list(stylizer.stylize_frames(frames, "great-wave"))) < min(1, one_by_one / 3)


def test_moving_things_leave_no_ghost_and_a_cut_resets(stylizer):
    frames = [SCENE.copy() for _ in range(6)]
    for index, frame in enumerate(frames):
        frame[60:84, 20 + 36 * index : 44 + 36 * index] = (40, 90, 220)
    cut = pattern(240, 160)
    *_, last, after_cut = stylizer.stylize_frames([*frames, cut], "great-wave")
    trail = np.s_[56:88, 16:192]
    assert difference(last[trail], stylizer.stylize_array(frames[-1], "great-wave")[trail]) < 3
    assert difference(after_cut, stylizer.stylize_array(cut, "great-wave")) == 0


@needs_shared
def test_a_real_fixed_camera_clip_is_steady(stylizer):
    items = Reader(SHARED / "data/video/bottle-detection.mp4").items(())
    frames = [item.pixels[:180, :320] for item in islice(items, 20)]
    assert flicker(list(stylizer.stylize_frames(frames, "great-wave"))) < 1


def test_a_stage_runs_only_a_few_items_ahead():
    source = iter(range(1000))
    stage = ahead(source)
    assert [next(stage) for _ in range(3)] == [0, 1, 2]
    stage.close()
    assert next(source) <= 3 + DEPTH


@pytest.mark.parametrize(("name", "codec"), [("in.mp4", "libx264"), ("in.webm", "libvpx-vp9")])
def test_a_truncated_clip_is_refused_and_leaves_nothing(stylizer, tmp_path, name, codec):
    source = write_clip(
        tmp_path / name, [pattern(32, 32, seed) for seed in range(100)], codec=codec
    )
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(StylepressError, match="is damaged"):
        stylizer.stylize_video(source, tmp_path / "out.mp4", "gold")
    assert files_in(tmp_path) == [name]


def test_a_fade_leaves_no_picture_behind(stylizer):
    frames = [(SCENE * level).astype(np.uint8) for level in [*np.linspace(1, 0, 16), *[0] * 4]]
    first, *_, last = stylizer.stylize_frames(frames, "great-wave")
    assert last.std((0, 1)).max() < first.std((0, 1)).max() / 5
