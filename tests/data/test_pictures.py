"""Tiles, regions of large TIFFs, pixel sizes and video."""

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mmda.data.images import ImageReader, pictures, tiff
from mmda.data.images.pictures import Picture
from mmda.data.images.video import FrameReader, size_and_length
from mmda.data.tiles import cut_tiles
from mmda.errors import InputError

sides = st.integers(1, 300)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(sides, sides, st.integers(32, 128), st.integers(0, 16), st.sampled_from([1, 4, 16]))
def test_cores_cover_once_and_keep_their_distance_from_inner_edges(width, height, side, overlap, stride):
    covered = np.zeros((height, width), int)
    for window, core in cut_tiles((width, height), (side, side), overlap, stride):
        covered[core[1] : core[3], core[0] : core[2]] += 1
        assert max(window[2] - window[0], window[3] - window[1]) <= side
        assert window[0] % stride == window[1] % stride == 0
        for edge, seam, border in zip(window, core, (0, 0, width, height), strict=True):
            assert edge == border or abs(edge - seam) >= overlap // 2 // stride * stride
    assert (covered == 1).all()


@pytest.mark.parametrize("zoom", [0.13, 0.5, 1, 1.7])
def test_a_region_is_that_of_the_resized_whole(zoom, monkeypatch):
    monkeypatch.setattr(pictures, "_BLOCK", 64)
    rgb = np.random.default_rng(0).integers(256, size=(301, 403, 3), dtype=np.uint8)
    picture = Picture.of_array(rgb)
    width, height = picture.size_at(zoom)
    whole = np.asarray(Image.fromarray(rgb).resize((width, height), Image.BICUBIC if zoom < 1 else Image.BILINEAR))
    assert np.abs(picture.read((7, 9, width, height - 3), zoom).astype(int) - whole[9:-3, 7:]).max() <= 1


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((150, 210, 3), "u1", dict(tile=(32, 48), compression="zlib")),
        ((150, 210, 3), "u1", dict(tile=(32, 32), compression="jpeg")),
        ((150, 210, 3), "u1", dict(rowsperstrip=7, compression="lzw")),
        ((150, 210), "u2", dict(byteorder=">")),
        ((150, 210), "u2", dict(tile=(16, 16), photometric="miniswhite", compression="zlib", predictor=True)),
        ((3, 150, 210), "u2", dict(tile=(32, 32), photometric="rgb", planarconfig="separate")),
        ((4, 2, 150, 210), "f4", dict(tile=(64, 64), ome=True, metadata=dict(axes="ZCYX"))),
        ((4, 2, 150, 210), "u2", dict(imagej=True, metadata=dict(axes="ZCYX"))),
    ],
)
def test_regions_of_a_tiff_equal_the_whole(tmp_path, monkeypatch, shape, dtype, layout):
    monkeypatch.setattr(tiff, "_LARGE", 100)
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.random.default_rng(0).integers(256, size=shape).astype(dtype), **layout
    )
    reader = ImageReader().fitted({str(path): ImageReader().header(path)})
    whole, picture = reader(path), Picture.of_file(path, reader)
    assert reader.header(path).by_region and whole.std() > 3
    for x1, y1, x2, y2 in [(33, 17, 130, 99), (50, 20, 210, 90), (0, 0, 210, 150), (209, 149, 210, 150)]:
        assert (reader(path, (x1, y1, x2, y2)) == whole[y1:y2, x1:x2]).all()
        assert (picture.read((x1, y1, x2, y2), 1) == whole[y1:y2, x1:x2]).all()


def sparse_tiff(path, side):
    tile = np.full((4096, 4096), 7, np.uint8)
    tiles = (None if i else tile for i in range((-(-side // 4096)) ** 2))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="u1", tile=tile.shape, compression="zlib")
    return path


def test_a_slide_is_read_in_parts_up_to_the_limit(tmp_path):
    slide = Picture.of_file(sparse_tiff(tmp_path / "slide.tif", 60_000), ImageReader())
    assert slide.read((4095, 0, 4097, 1), 1)[0, :, 0].tolist() == [7, 0]
    with pytest.raises(InputError, match="too large to be read whole"):
        ImageReader()(slide.path)
    with pytest.raises(InputError, match="10 billion"):
        ImageReader().header(sparse_tiff(tmp_path / "vast.tif", 100_001))


@pytest.mark.parametrize(
    ("options", "microns"),
    [
        (dict(ome=True, metadata=dict(PhysicalSizeX=0.65)), 0.65),
        (dict(ome=True, metadata=dict(PhysicalSizeX=325, PhysicalSizeXUnit="nm")), 0.325),
        (dict(imagej=True, resolution=(4, 4), metadata=dict(unit="um")), 0.25),
        (dict(imagej=True, resolution=(4, 4), metadata=dict(unit="pixel")), None),
        (dict(resolution=(20_000, 20_000), resolutionunit="centimeter"), 0.5),
        (dict(resolution=(118, 118), resolutionunit="centimeter"), None),
        (dict(resolution=(300, 300), resolutionunit="inch"), None),
        (dict(description="Aperio Image Library\n8x8|AppMag = 20|MPP = 0.4990", metadata=None), 0.499),
        ({}, None),
    ],
)
def test_pixel_size(tmp_path, options, microns):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), **options)
    assert ImageReader().header(tmp_path / "a.tif").pixel_size == pytest.approx(microns)


def test_video_frames_are_numbered_rgb_and_whole(tmp_path):
    video = cv2.VideoWriter(str(path := tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for number in range(60):
        video.write(np.full((48, 64, 3), (0, 0, 4 * number), np.uint8))
    video.release()
    assert size_and_length(path) == ((64, 48), 60)
    read = FrameReader()
    reds = {number: read(str(path), number)[..., 0].mean() for number in (25, 50, 0)}
    assert reds == pytest.approx({0: 0, 25: 100, 50: 200}, abs=4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="damaged video"):
        size_and_length(path)
