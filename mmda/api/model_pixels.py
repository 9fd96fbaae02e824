"""What a run takes over from the way in which its starting model read images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmda.api.reading import read_quietly
from mmda.api.recipes import TrainingOptions
from mmda.data.images.reader import ranges_that_hold
from mmda.files import Paths

type _Ranges = Mapping[str, Sequence[Sequence[float]]]
_LEAST_UNCLIPPED, _LEAST_CONTRAST = 3 / 4, 1 / 8


def following_model(
    request: TrainingOptions, stored: Mapping[str, Any] | None, images: Paths | None, are_few: bool
) -> tuple[TrainingOptions, _Ranges]:
    """``request`` with the choices among a model's ``stored`` pixel settings that suit ``images``, and ranges to keep.

    Channels and planes hold for images of the model's kind. Its range holds for the 8-bit copies that `suggest` makes,
    and for images that ``are_few`` and show well in it, since a few would give too narrow a range of their own.
    """
    if not stored:
        return request, {}
    choices = {key: stored[key] for key in ("channels", "planes") if key in stored} | request.pixels
    known = stored.get("ranges", {})
    found = read_quietly(images, request.root, choices, request.label_options)
    are_copies = any(header.copy_of for header in found.headers.values())
    if not are_copies and not known.keys() & found.reader.ranges.keys():
        return request, {}
    if not are_copies and not (are_few and _show_well(found.reader.ranges, known)):
        if not request.intensity_range and found.reader.settings()["ranges"] != known:
            print("The model's intensity range gives way to one for the new images. --intensity-range overrides that.")
        return replace(request, **choices), {}
    request = replace(request, **{"intensity_range": stored.get("intensity_range"), **choices})
    return request, ranges_that_hold(stored, request.pixels)


def _show_well(own: _Ranges, known: _Ranges) -> bool:
    """True if the ``known`` ranges neither clip nor flatten images whose ``own`` ranges are these."""
    for kind in own.keys() & known.keys():
        if len(own[kind]) != len(known[kind]):
            return False
        (low, high), (black, white) = np.transpose(own[kind]), np.transpose(known[kind])
        shared = np.minimum(high, white) - np.maximum(low, black)
        if (shared < np.maximum(_LEAST_UNCLIPPED * (high - low), _LEAST_CONTRAST * (white - black))).any():
            return False
    return True
