"""All that a density counter says about an image."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mmda.data.images.pictures import Picture
from mmda.density.familiarity import is_unfamiliar
from mmda.density.intervals import intervals_of
from mmda.density.scale import Reading, find_zoom
from mmda.density.tiling import Network, Tally, tally_pictures


class Estimate(NamedTuple):
    tally: Tally
    counts: np.ndarray
    """``(1 + C,)``: the total, and then each class's count."""
    intervals: np.ndarray | None
    """``(1 + C, 2)``, if the counter was cross-validated."""
    is_unfamiliar: bool
    rival: Reading | None
    """Another zoom that is as plausible, and gives another count. The total's interval reaches that count."""


def estimate_counts(
    pictures: Iterable[Picture],
    network: Network,
    facts: Mapping[str, Any],
    *,
    zoom: float | None = None,
    batch_size: int = 1,
    with_points: bool = False,
) -> Iterator[Estimate]:
    """One estimate for each picture, in order. ``facts`` is `DensityCounter.describe`'s result."""
    rivals: deque[Reading | None] = deque()

    def zoomed() -> Iterator[tuple[Picture, float]]:
        for picture in pictures:
            found, rival = (zoom, None) if zoom else find_zoom(picture, network, facts)
            rivals.append(rival)
            yield picture, found

    for tally in tally_pictures(zoomed(), network, facts["sigma"] if with_points else None, batch_size):
        counts, rival = np.append(tally.counts.sum(), tally.counts), rivals.popleft()
        model = facts["familiarity"]
        is_flagged = bool(model) and is_unfamiliar(tally.descriptors, np.array(tally.window_counts), model)
        intervals = intervals_of(counts, facts["intervals"], is_flagged) if facts["intervals"] else None
        if rival and intervals is not None:
            intervals[0] = min(intervals[0, 0], rival.objects), max(intervals[0, 1], rival.objects)
        yield Estimate(tally, counts, intervals, is_flagged, rival)
