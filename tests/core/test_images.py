import struct
import zlib

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from core.errors import StylepressError
from core.images import read_opaque, read_picture, write_picture
from core.patterns import pattern
from tests.support.common import SHARED, difference, needs_shared

FORMATS = SHARED / "data/formats"
PICTURE = Image.fromarray(pattern(160, 120)).resize((320, 240))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.JPG", "RGB", {"progressive": True}),
        ("grey é.jpeg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a b.png", "P", {}),
        ("a.png", "1", {}),
        ("a.webp", "RGB", {}),
        ("a.tif", "CMYK", {"compression": "tiff_lzw"}),
        ("a.avif", "RGB", {}),
        ("IMG_1.HEIC", "RGB", {}),
        ("really a png.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_each_format_reads_as_rgb(tmp_path, name, mode, options):
    PICTURE.convert(mode).save(tmp_path / name, **options)
    picture = read_picture(tmp_path / name)
    assert picture.mode == "RGB" and difference(picture, PICTURE.convert(mode).convert("RGB")) < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif", ".heic"])
def test_orientation_is_applied_once_and_location_is_dropped(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "Secret Street"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    PICTURE.rotate(90, expand=True).save(tmp_path / f"in{suffix}", exif=exif.tobytes())
    assert b"Secret Street" in (tmp_path / f"in{suffix}").read_bytes()
    for source in (tmp_path / f"in{suffix}", Image.open(tmp_path / f"in{suffix}")):
        picture = read_picture(source)
        assert difference(picture, PICTURE) < 4
        write_picture(picture, tmp_path / f"out{suffix}")
        assert b"Secret" not in (tmp_path / f"out{suffix}").read_bytes()
        assert ExifTags.IFD.GPSInfo not in Image.open(tmp_path / f"out{suffix}").getexif()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_greys_are_scaled(tmp_path, suffix):
    Image.fromarray(np.array([[0, 257, 32896, 65535]], np.uint16)).save(tmp_path / f"a{suffix}")
    assert np.asarray(read_picture(tmp_path / f"a{suffix}"))[0, :, 0].tolist() == [0, 1, 128, 255]


def test_a_profile_is_converted_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    PICTURE.save(tmp_path / "swapped.png", icc_profile=swapped)
    assert difference(read_picture(tmp_path / "swapped.png"), np.asarray(PICTURE)[..., ::-1]) < 1
    PICTURE.save(tmp_path / "broken.png", icc_profile=srgb[:50])
    assert difference(read_picture(tmp_path / "broken.png"), PICTURE) == 0


def test_bad_pictures_name_their_cause(tmp_path):
    PICTURE.save(tmp_path / "whole.png")
    data = (tmp_path / "whole.png").read_bytes()
    for name, side in (("huge", 16_000), ("vast", 100_000)):
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        (tmp_path / name).write_bytes(
            data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
        )
    (tmp_path / "cut").write_bytes(data[:2000])
    (tmp_path / "empty").touch()
    causes = {
        "absent": "no picture at",
        "cut": "truncated",
        "empty": "not a picture",
        "huge": "250 megapixels",
        "vast": "250 megapixels",
    }
    for name, cause in causes.items():
        with pytest.raises(StylepressError, match=cause):
            read_picture(tmp_path / name)


@needs_shared
def test_pngsuite_reads_as_ffmpeg_reads_it():
    for path in sorted(FORMATS.glob("png/*.png")):
        with av.open(path) as container:
            expected = next(container.decode(video=0)).to_ndarray(format="rgba")
        if path.name == "tbbn0g04.png":  # FFmpeg ignores a transparent grey below 8 bits.
            expected[(expected == 255).all(2), 3] = 0
        assert np.abs(np.asarray(read_picture(path).convert("RGBA"), int) - expected).max() <= 2, (
            path.name
        )


@needs_shared
def test_real_files_match_their_plain_twins():
    upright, *turned = (read_opaque(path) for path in sorted(FORMATS.glob("exif/*.jpg")))
    assert len(turned) == 7 and max(difference(upright, picture) for picture in turned) < 4
    for camera in ("DJI", "Nikon"):
        assert difference(*map(read_opaque, FORMATS.glob(f"colour/{camera}*"))) < 1
