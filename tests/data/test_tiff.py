"""TIFF stacks and deep images, and the one intensity range of a dataset."""

import struct

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from mmda.data import formats
from mmda.data.images import ImageReader, read_image
from mmda.data.images.intensity import colour_mix, to_rgb
from mmda.data.images.version1 import read_as_version_1
from mmda.errors import InputError


def spots(channels, ground=100, top=3000, dtype=np.uint16):
    """(C, H, W), with a bright square in each channel, each at its own place."""
    planes = np.full((channels, 40, 80), ground, dtype)
    for index, plane in enumerate(planes):
        plane[10:20, 10 * index : 10 * index + 8] = top
    return planes


def saved(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


def visible(rgb):
    return [index for index in range(8) if rgb[15, 10 * index + 4].max() > int(rgb[30, 4].max()) + 40]


GREY = dict(photometric="minisblack")
LAYOUTS = dict(
    pages=lambda planes: (planes, GREY),
    planar=lambda planes: (planes, dict(GREY, planarconfig="separate")),
    interleaved=lambda planes: (np.moveaxis(planes, 0, 2), dict(GREY, planarconfig="contig")),
    imagej=lambda planes: (planes, dict(imagej=True, metadata=dict(axes="CYX"))),
    ome=lambda planes: (planes, dict(GREY, ome=True, metadata=dict(axes="CYX"))),
    compressed=lambda planes: (planes, dict(GREY, compression="lzw", tile=(16, 16), byteorder=">", bigtiff=True)),
)


@pytest.mark.parametrize("channels", [2, 3, 4, 7])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_channel_shows_in_every_layout(tmp_path, layout, channels):
    pixels, options = LAYOUTS[layout](spots(channels))
    path = saved(tmp_path / "a.tif", pixels, **options)
    assert visible(read_image(path)) == list(range(channels))
    assert visible(read_image(path, dict(channels=[2]))) == [1]
    with pytest.raises(InputError, match=f"has {channels} channel"):
        read_image(path, dict(channels=[8]))


def test_a_z_stack_is_projected_and_says_so(tmp_path):
    path = saved(tmp_path / "a.tif", spots(6).reshape(3, 2, 40, 80), imagej=True, metadata=dict(axes="ZCYX"))
    assert visible(read_image(path)) == list(range(6))
    assert visible(read_image(path, dict(planes=2))) == [2, 3] and not visible(read_image(path, dict(planes="min")))
    assert "3 Z planes, projected by their max" in formats.read(path).notes[0]
    assert "no plane 4" in formats.read(path, pixels=dict(planes=4)).problems[0]


@pytest.mark.parametrize("options", [dict(imagej=True, metadata=dict(axes="TYX")), GREY])
def test_a_time_series_or_many_pages_are_not_guessed_at(tmp_path, options):
    path = saved(tmp_path / "a.tif", spots(3).repeat(4, 0), **options)
    assert "--planes" in formats.read(path).problems[0]
    assert visible(read_image(path, dict(planes=5))) == [1]


def test_appended_pages_are_read_and_a_thumbnail_is_named(tmp_path):
    for pixels in (np.zeros((8, 8), np.uint8), *spots(2)):
        path = saved(tmp_path / "a.tif", pixels, append=True)
    assert visible(read_image(path)) == [0, 1] and "1 page(s) of another size" in formats.read(path).notes[0]


def test_a_stack_that_is_cut_short_is_refused(tmp_path):
    path = saved(tmp_path / "a.tif", spots(4), **GREY, compression="zlib")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "unreadable" in formats.read(path).problems[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32, bool])
def test_white_is_zero(tmp_path, dtype):
    path = saved(tmp_path / "a.tif", spots(1, 100, 0, dtype)[0], photometric="miniswhite")
    assert visible(read_image(path)) == [0]


@pytest.mark.parametrize(
    ("ground", "top", "dtype"),
    [(50_000, 50_900, np.uint16), (5e-5, 1e-3, np.float32), (5000, 100_000, np.int32), (-900, -800, np.float64)],
)
def test_any_range_of_values_shows(tmp_path, ground, top, dtype):
    rgb = read_image(saved(tmp_path / "a.tif", spots(1, ground, top, dtype)[0]))
    assert (rgb.min(), rgb.max()) == (0, 255)


def test_undefined_values_do_not_set_the_range(tmp_path):
    pixels = spots(1, 20, 30, np.float32)[0]
    pixels[:5], pixels[-3:] = -9999, np.nan
    assert visible(read_image(saved(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-9999")]))) == [0]


def plate(folder, wells):
    noise = np.random.default_rng(0).normal(0, 8, (len(wells), 40, 80))
    return [str(saved(folder / f"{i}.tif", np.uint16(well + noise[i]))) for i, well in enumerate(wells)]


def test_a_dataset_has_one_range_that_neither_an_empty_well_nor_a_speck_moves(tmp_path):
    wells = [spots(1, top=top)[0] for top in (100, 900, 1100, 1000, 1000)]
    wells[4][30:35, 50:55] = 60_000
    paths = plate(tmp_path, wells)
    empty, *_, plain, specked = map(formats.read(tmp_path).reader, paths)
    assert empty.max() < 20 and plain[15, 4, 0] > 200
    np.testing.assert_allclose(specked[:25].mean(), plain[:25].mean(), rtol=0.02)


def test_an_empty_well_alone_stays_dark(tmp_path):
    (path,) = plate(tmp_path, [spots(1, top=100)[0]])
    assert read_image(path).max() < 32


def test_a_stored_range_is_kept_and_a_given_one_is_obeyed(tmp_path):
    path = saved(tmp_path / "a.tif", spots(1, 0, 500)[0])
    assert read_image(path, dict(ranges={"uint16 grey": [[0, 2500]]})).max() == 51
    assert ImageReader(intensity_range=(250, 1500))(path).max() == 51


def test_version_1_scaled_each_image_by_its_own_depth(tmp_path):
    tops = [read_as_version_1(saved(tmp_path / "a.tif", spots(1, top=top)[0])).max() for top in (200, 3200, 51_200)]
    assert tops == [200] * 3


@given(st.integers(1, 9), st.floats(-1e4, 1e4), st.floats(1, 1e4))
def test_the_mix_is_a_weighted_mean_of_clipped_levels(channels, low, reach):
    levels = np.random.default_rng(0).uniform(-0.2, 1.2, (3, 4, channels))
    expected = 255 * levels.clip(0, 1) @ colour_mix(channels)
    np.testing.assert_allclose(to_rgb(low + reach * levels, [(low, low + reach)] * channels), expected, atol=0.51)
    np.testing.assert_allclose(colour_mix(channels).sum(0), 1, rtol=1e-6)


def test_odd_frames_a_zero_border_and_a_damaged_file_do_not_move_the_range(tmp_path):
    plate(tmp_path, [spots(1, 50_000, 50_900)[0]] * 6)
    for name, level in dict(blank=0, saturated=65_535).items():
        saved(tmp_path / f"{name}.tif", np.full((40, 80), level, np.uint16))
    for path in tmp_path.glob("[0-5].tif"):
        saved(path, np.pad(tifffile.imread(path), ((0, 2), (0, 0))), compression="zlib")
    content = (tmp_path / "5.tif").read_bytes()
    (tmp_path / "5.tif").write_bytes(content[:-900] + bytes(800) + content[-100:])
    ((low, high),) = formats.read(tmp_path).reader.ranges["uint16 grey"]
    assert (low, high) == pytest.approx((50_000, 50_900), abs=40)


def test_version_1_models_get_a_packed_bmp_as_opencv_decodes_it(tmp_path):
    pixels = np.linspace(0, 60_000, 16).astype("<u2").tobytes()
    masks = 0xF800, 0x07E0, 0x001F  # Five bits of red, six of green and five of blue.
    header = struct.pack("<2sI4xIIiiHHI20x3I", b"BM", 66 + len(pixels), 66, 40, 4, 4, 1, 16, 3, *masks)
    (path := tmp_path / "a.bmp").write_bytes(header + pixels)
    np.testing.assert_array_equal(read_as_version_1(path), cv2.imread(str(path))[..., ::-1])
