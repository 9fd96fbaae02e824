"""What an image file says about itself."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmda.errors import InputError
from mmda.files import content_digest

MAX_PIXELS = 170_000_000
"""Just under the size that Pillow refuses."""
MAX_BYTES = 4 * 2**30
"""Of all decoded planes and channels."""
MAX_PIXELS_BY_REGION = 10_000_000_000
"""For a TIFF that is stored in tiles or strips."""
ORIGIN_PREFIX = "mmda's view of "

# For each EXIF orientation: whether the stored rows become columns, then whether to mirror x and y.
_TURNS = {
    1: (False, False, False), 2: (False, True, False), 3: (False, True, True), 4: (False, False, True),
    5: (True, False, False), 6: (True, True, False), 7: (True, True, True), 8: (True, False, True),
}  # fmt: skip


class Header(NamedTuple):
    stored_size: tuple[int, int]
    """Width and height, before any EXIF rotation."""
    dtype: str = "uint8"
    channels: int = 3
    """Without alpha."""
    is_colour: bool = True
    """True if the channels are red, green and blue, and false for grey or for an instrument's channels."""
    orientation: int = 1
    has_alpha: bool = False
    is_tiff: bool = False
    notes: tuple[str, ...] = ()
    """How the file's further pages or channels are treated, for the log."""
    by_region: bool = False
    """True for a large TIFF whose regions can be decoded singly."""
    pixel_size: float | None = None
    """In microns."""
    frames: int = 0
    """Of a video."""
    copy_of: str | None = None
    """For an 8-bit copy that mmda made for a labelling tool, the `origin_tag` of the image that it shows."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the upright image."""
        return self.stored_size[::-1] if _TURNS[self.orientation][0] else self.stored_size

    @property
    def kind(self) -> str:
        """Such as ``"uint16 RGB"``. Images of one kind share an intensity range."""
        layout = "RGB" if self.is_colour else "grey" if self.channels == 1 else f"{self.channels} channels"
        return f"{self.dtype} {layout}"

    def upright_pixels(self, pixels: np.ndarray) -> np.ndarray:
        swap, mirror_x, mirror_y = _TURNS[self.orientation]
        return (pixels.swapaxes(0, 1) if swap else pixels)[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]

    def upright_point(self, x: float, y: float) -> tuple[float, float]:
        (swap, mirror_x, mirror_y), (width, height) = _TURNS[self.orientation], self.size
        x, y = (y, x) if swap else (x, y)
        return width - x if mirror_x else x, height - y if mirror_y else y


def origin_tag(digest: str, frame: int | None) -> str:
    """What a copy's EXIF description says of the file with this ``digest``, or of one of its frames."""
    return f"{ORIGIN_PREFIX}{digest}" + ("" if frame is None else f", frame {frame}")


def origin_of(path: str, header: Header, frame: int | None = None) -> str:
    """The `origin_tag` that an image shares with its copies."""
    return header.copy_of or origin_tag(content_digest(path), frame)


def origins_of(headers: Mapping[str, Header]) -> set[str]:
    return {origin_of(path, header) for path, header in headers.items()}


def valid_orientation(tag: object) -> int:
    """Cameras write 0 for an unknown orientation."""
    return int(tag) if isinstance(tag, int) and tag in _TURNS else 1


def too_large(path: str) -> InputError:
    return InputError(
        f"{path}: over the limit of {MAX_PIXELS // 10**6} million pixels, or of {MAX_BYTES >> 30} GiB in all its "
        f"planes. An upright, tiled TIFF of up to {MAX_PIXELS_BY_REGION // 10**9} billion pixels can be read in parts."
    )
