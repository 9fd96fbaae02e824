import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from mmda.data import formats
from mmda.data.images import checked_header, read_image
from mmda.errors import InputError

COLOUR = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
GREY = np.repeat(COLOUR[..., :1], 3, 2)


@pytest.mark.parametrize(
    ("pixels", "mode", "suffix"),
    [(GREY, "L", "png"), (GREY, "LA", "png"), (COLOUR, "RGBA", "png"), (COLOUR, "CMYK", "tif")],
)
def test_modes(tmp_path, pixels, mode, suffix):
    Image.fromarray(pixels).convert(mode).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), pixels)


def test_palette(tmp_path):
    indices = Image.fromarray(np.arange(6 * 9, dtype=np.uint8).reshape(6, 9))
    indices.putpalette(COLOUR.tobytes())
    indices.save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), COLOUR)


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("factor", [1, 16, 4095 / 255, 257])
@pytest.mark.parametrize("pixels", [COLOUR, GREY[..., 0]], ids=["colour", "grey"])
def test_deep_images_are_scaled_not_clipped(tmp_path, pixels, factor, suffix):
    deep = np.round(pixels * float(factor)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1] if deep.ndim == 3 else deep)
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}"), COLOUR if deep.ndim == 3 else GREY, atol=1)


def test_float_tiff(tmp_path):
    Image.fromarray(GREY[..., 0] / np.float32(255)).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize(
    ("dtype", "factor", "hot"), [(np.uint16, 1, 4095), (np.uint16, 16, 65535), (np.float32, 1 / 255, 900)]
)
def test_a_hot_pixel_does_not_darken_the_rest(tmp_path, dtype, factor, hot):
    deep, expected = (GREY[..., 0] * float(factor)).astype(dtype), GREY.copy()
    deep[2, 3], expected[2, 3] = hot, 255
    Image.fromarray(deep).save(tmp_path / "a.tif")
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), expected, atol=1)


@pytest.mark.parametrize("top", [1.02, 3, 15])
def test_floats_that_overshoot_keep_their_levels(tmp_path, top):
    ramp = np.linspace(0, 1, 256, dtype=np.float32)[None].repeat(4, 0)
    Image.fromarray(ramp * np.float32(top)).save(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif")[0, :, 0].tolist() == list(range(256))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = dict(jpg=dict(quality=100, subsampling=0), webp=dict(lossless=True)).get(suffix, {})
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert checked_header(tmp_path / f"a.{suffix}").size == (9, 6)
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}"), COLOUR, atol=4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
@pytest.mark.parametrize("share", [0, 0.2, 0.8])
def test_truncated_files_are_named(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(COLOUR).resize((90, 60)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a.{suffix}: unreadable"):
        checked_header(path)


def test_a_pngs_late_orientation_counts_for_its_size_and_its_pixels(tmp_path):
    exif, path = Image.Exif(), tmp_path / "a.png"
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(COLOUR)).save(path)
    chunk, content = b"eXIf" + exif.tobytes()[6:], path.read_bytes()
    path.write_bytes(
        content[:-12] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[-12:]
    )
    assert checked_header(path).size == (9, 6) and np.array_equal(read_image(path), COLOUR)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_and_points_turn_as_pillow_turns_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(COLOUR).save(tmp_path / "a.png", exif=exif)
    upright = read_image(tmp_path / "a.png")
    assert np.array_equal(upright, ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    x, y = checked_header(tmp_path / "a.png").upright_point(7.5, 1.5)
    assert np.array_equal(upright[int(y), int(x)], COLOUR[1, 7])


def test_whatever_is_skipped_in_a_folder_is_named(tmp_path, monkeypatch):
    for name, format in {"a.avif": "AVIF", "b.jp2": "JPEG2000", "c.jfif": "JPEG", "d.mpo": "MPO"}.items():
        Image.fromarray(COLOUR).save(tmp_path / name, format)
    (tmp_path / "e.HEIC").touch()
    (tmp_path / "0 link.avif").symlink_to(tmp_path / "a.avif")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "locked").mkdir()
    scan = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scan(f"{path}/absent" if path.endswith("locked") else path))
    found = formats.read(tmp_path, "folder")
    assert [os.path.basename(path) for path in found.headers] == ["a.avif", "b.jp2", "c.jfif", "d.mpo"]
    assert all(read_image(path).shape == COLOUR.shape for path in found.headers)
    assert all(name in "\n".join(found.notes) for name in ("e.HEIC", "0 link.avif", "/loop", "/locked"))
