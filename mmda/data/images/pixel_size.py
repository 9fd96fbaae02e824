"""The physical size of a TIFF's pixels, where a microscope or scanner has recorded it."""

import re
from typing import Any

_MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "\\u00B5m": 1, "micron": 1, "microns": 1, "mm": 1e3, "cm": 1e4}
_CENTIMETRE = 3
_COARSEST_PLAIN = 10
"""In microns. A plain resolution tag with larger pixels than this describes a print, not the specimen."""


def microns_per_pixel(page: Any) -> float | None:
    """From OME's or Aperio's description, or the resolution tag in ImageJ's unit or in centimetres."""
    text, (pixels, units) = page.description, page.tags.valueof("XResolution", (0, 0))
    if size := re.search(r'(?:PhysicalSizeX="|\|MPP = )(\d*\.?\d+(?:[eE][-+]?\d+)?)', text):
        unit = re.search(r'PhysicalSizeXUnit="(.*?)"', text)
        return float(size[1]) * _MICRONS.get(unit[1] if unit else "µm", 0) or None
    if not pixels or not units:
        return None
    if page.is_imagej and (unit := re.search(r"^unit=(.*)$", text, re.MULTILINE)):
        return units / pixels * _MICRONS.get(unit[1], 0) or None
    plain = units / pixels * _MICRONS["cm"]
    return plain if page.tags.valueof("ResolutionUnit") == _CENTIMETRE and plain <= _COARSEST_PLAIN else None
