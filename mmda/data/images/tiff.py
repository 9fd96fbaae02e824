"""TIFF as instruments write it: planar, OME and ImageJ stacks, any number of channels, floats, white-is-zero."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from mmda.data.images.header import MAX_BYTES, MAX_PIXELS, MAX_PIXELS_BY_REGION, Header, too_large, valid_orientation
from mmda.data.images.pixel_size import microns_per_pixel
from mmda.data.images.tiff_regions import has_small_segments, read_region
from mmda.data.tiles import Region
from mmda.errors import InputError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PROJECTIONS: dict[str, Any] = dict(max=np.max, mean=np.mean, min=np.min)
_MOST_PAGES_AS_CHANNELS = 8
_LARGE = 4096**2
_PILLOW_MODES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_AXIS_NAMES = dict(Z="Z planes", T="time points", R="positions")


class _Stack(NamedTuple):
    """A file's full-size images, as one array with named axes."""

    series: list[Any]
    axes: str
    shape: tuple[int, ...]
    smaller_pages: int
    is_part_of_set: bool

    @property
    def page(self) -> Any:
        return self.series[0].keyframe

    @property
    def fits_in_memory(self) -> bool:
        return self.length("YX") <= MAX_PIXELS and math.prod(self.shape) * self.page.dtype.itemsize <= MAX_BYTES

    @property
    def by_region(self) -> bool:
        is_upright = valid_orientation(self.page.tags.valueof("Orientation")) == 1
        is_shallow = math.prod(self.shape) // self.length("YX") * self.page.dtype.itemsize * _LARGE <= MAX_BYTES
        is_large = _LARGE < self.length("YX") <= MAX_PIXELS_BY_REGION
        return is_large and is_upright and is_shallow and all(map(has_small_segments, self.series))

    def length(self, axes: str) -> int:
        return math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis in axes)

    def plane_axes(self, planes: str | int | None) -> str:
        """The axes that are neither space nor channels. A few unnamed pages are channels, unless ``planes`` is set."""
        others = "".join(axis for axis in self.axes if axis not in "YXCS")
        unnamed = others in ("Q", "I") and self.length("CS") == 1 and self.length(others) <= _MOST_PAGES_AS_CHANNELS
        return "" if unnamed and planes is None else others


@contextmanager
def _opened(path: str) -> Iterator[_Stack]:
    faults: list[str] = []

    def note_fault(record: logging.LogRecord) -> bool:
        """tifffile only logs a damaged page, and goes on without it."""
        faults.extend([record.getMessage()] if record.levelno >= logging.ERROR else [])
        return False

    tifffile.logger().addFilter(note_fault)
    try:
        with tifffile.TiffFile(path) as file, ExitStack() as reopened:
            # tifffile would join the files of a set, so that each gave the whole set, with zeros for a missing one.
            if is_part := len(set(re.findall(r'FileName="(.*?)"', file.ome_metadata or ""))) > 1:
                file = reopened.enter_context(tifffile.TiffFile(path, is_ome=False))
            if not file.series or faults:
                raise ValueError(faults[0] if faults else "no pages")
            largest = max(file.series, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
            full = [series for series in file.series if (series.shape, series.dtype) == (largest.shape, largest.dtype)]
            axes, shape = largest.axes, largest.shape
            if len(full) > 1:
                axes, shape = ("R" if file.is_ome else "Q") + axes, (len(full), *shape)
            stack = _Stack(full, axes, shape, len(file.series) - len(full), is_part)
            if not stack.fits_in_memory and not stack.by_region:
                raise too_large(path)
            yield stack
    finally:
        tifffile.logger().removeFilter(note_fault)


def read_header(path: str, planes: str | int | None = None) -> Header:
    with _opened(path) as stack:
        page, plane_axes = stack.page, stack.plane_axes(planes)
        for part in (part for series in stack.series for part in (series.pages[0], series.pages[-1]) if part):
            if max(map(sum, zip(part.dataoffsets, part.databytecounts, strict=True))) > part.parent.filehandle.size:
                raise ValueError("image file is truncated")
        channels = math.prod(stack.shape) // stack.length("YX" + plane_axes) - _has_alpha(stack)
        notes = [f"have {stack.smaller_pages} page(s) of another size or depth, left out"] * bool(stack.smaller_pages)
        notes += ["have an alpha channel, which is left out unless --channels names it"] * _has_alpha(stack)
        notes += ["have unnamed pages, read as channels unless --planes is given"] * (
            plane_axes != stack.plane_axes("max")
        )
        notes += ["belong to an OME set of several files, each of which is read alone"] * stack.is_part_of_set
        if plane_axes:
            notes.append(f"have {_planes_text(stack, plane_axes)}, {_reduction_text(path, stack, planes)}")
        orientation = valid_orientation(page.tags.valueof("Orientation"))
        header = Header((page.imagewidth, page.imagelength), orientation=orientation, is_tiff=True, notes=tuple(notes))
        header = header._replace(by_region=stack.by_region, pixel_size=microns_per_pixel(page))
        if _needs_conversion(stack):
            return header
        dtype = "uint8" if page.bitspersample < 8 else page.dtype.name
        is_colour = channels == 3 and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        return header._replace(dtype=dtype, channels=channels, is_colour=is_colour, has_alpha=_has_alpha(stack))


def read_pixels(path: str, planes: str | int | None = None, region: Region | None = None) -> np.ndarray:
    """``(H, W, C)``, with bright as high.

    ``planes`` is one of `PROJECTIONS`, or the number of a plane, from 1. For a Z-stack the default is ``"max"``.
    ``region`` is for a file whose header has ``by_region``.
    """
    with _opened(path) as stack:
        page, plane_axes = stack.page, stack.plane_axes(planes)
        if not region and not stack.fits_in_memory:
            raise InputError(f"{path} is too large to be read whole, which this method or command needs.")
        parts = [read_region(series, region) if region else series.asarray() for series in stack.series]
        pixels = np.stack(parts) if len(parts) > 1 else parts[0]
        height, width = (pixels.shape[stack.axes.index(axis)] for axis in "YX")
        rank = {"Y": 1, "X": 2} | dict.fromkeys(plane_axes, 0)
        order = sorted(range(pixels.ndim), key=lambda axis: rank.get(stack.axes[axis], 3))
        pixels = pixels.transpose(order).reshape(stack.length(plane_axes), height, width, -1)
        if not _needs_conversion(stack):
            pixels = _bright_as_high(pixels, page)
        if len(pixels) == 1 or isinstance(planes, int):
            pixels = pixels[planes - 1 if isinstance(planes, int) and len(pixels) > 1 else 0]
        else:
            pixels = PROJECTIONS[planes or "max"](pixels, 0).astype(pixels.dtype)
        return _converted(pixels, page) if _needs_conversion(stack) else pixels


def _planes_text(stack: _Stack, axes: str) -> str:
    return " and ".join(f"{stack.length(axis)} {_AXIS_NAMES.get(axis, 'pages')}" for axis in axes)


def _reduction_text(path: str, stack: _Stack, planes: str | int | None) -> str:
    axes = stack.plane_axes(planes)
    if planes is None and axes != "Z":
        raise InputError(
            f"{path} has {_planes_text(stack, axes)}. Say how to make one image of them: --planes max, mean or min, "
            "or the number of one plane."
        )
    if not isinstance(planes, int):
        return f"projected by their {planes or 'max'}"
    if not 1 <= planes <= stack.length(axes):
        raise InputError(f"{path} has {_planes_text(stack, axes)}, so there is no plane {planes}.")
    return f"of which plane {planes} is read"


def _has_alpha(stack: _Stack) -> bool:
    """tifffile marks the last of any four channels as alpha, so its own deep or planar files are not believed."""
    page = stack.page
    declared = tuple(page.extrasamples[-1:]) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    return declared and not (page.is_shaped and (page.bitspersample > 8 or page.planarconfig == 2))


def _needs_conversion(stack: _Stack) -> bool:
    """ImageJ stores a stack's display colours as a palette, and a JPEG decoder has already undone YCbCr."""
    page = stack.page
    if page.photometric == PHOTOMETRIC.PALETTE:
        return len(stack.shape) == 2
    return page.photometric in _PILLOW_MODES and not (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7)
    )


def _converted(pixels: np.ndarray, page: Any) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[pixels[..., 0].astype(np.intp)]
    mode = _PILLOW_MODES[page.photometric]
    samples = (pixels[..., : Image.getmodebands(mode)] >> (8 * pixels.itemsize - 8)).astype(np.uint8)
    return np.asarray(Image.frombytes(mode, samples.shape[1::-1], samples.tobytes()).convert("RGB"))


def _bright_as_high(pixels: np.ndarray, page: Any) -> np.ndarray:
    top = 1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
    if page.bitspersample < 8:
        pixels, top = pixels.astype(np.uint8) * np.uint8(255 // top), 255
    if pixels.dtype.kind == "f" and "GDAL_NODATA" in page.tags:
        pixels = np.where(pixels == page.nodata, np.nan, pixels)
    if page.photometric != PHOTOMETRIC.MINISWHITE:
        return pixels
    return ~pixels if pixels.dtype.kind == "i" else top - pixels
