"""The predictions of a density counter, whether torch or onnxruntime runs its network."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mmda.data.images.pictures import Picture
from mmda.density.estimates import Estimate, estimate_counts
from mmda.density.scale import Scale
from mmda.density.tiling import Network
from mmda.deploy.prediction import ClassCount, Point, Prediction
from mmda.errors import InputError


def count_pictures(
    pictures: Iterable[Picture], run: Network, facts: Mapping[str, Any], *, zoom: float | None, batch_size: int
) -> Iterator[Prediction]:
    """One prediction for each picture, in order and in bounded memory.

    Without a ``zoom``, each picture's is found, and named on the terminal once for each unusual size and zoom.
    Raises `InputError` for a picture that looks familiar at two zooms which give different counts.
    """
    scale, noted = Scale(**facts["scale"]), set()
    options = dict(zoom=zoom, batch_size=batch_size, with_points=facts["localises"])
    for estimate in estimate_counts(pictures, run, facts, **options):
        tally, size = estimate.tally, "{} x {}".format(*estimate.tally.size)
        if (rival := estimate.rival) and not estimate.is_unfamiliar:
            raise InputError(
                f"{tally.path or 'An image'} is {size}, unlike the training images, and its scale cannot be told: it "
                f"has about {estimate.counts[0]:.0f} objects with --zoom {tally.zoom:.3g}, and {rival.objects:.0f} "
                f"with --zoom {rival.zoom:.3g}. Give --zoom {scale.zoom:.3g} if its objects are as many pixels wide "
                "as in training, half that if they are twice as wide, and so on."
            )
        if not zoom and tally.zoom != scale.zoom_for(tally.size) and (size, tally.zoom) not in noted:
            noted.add((size, tally.zoom))
            print(f"Note: counting {tally.path or 'an image'} ({size}) at --zoom {tally.zoom:.3g}.", file=sys.stderr)
        yield _prediction(estimate, facts)


def _prediction(estimate: Estimate, facts: Mapping[str, Any]) -> Prediction:
    tally, names = estimate.tally, facts["classes"] or [""]
    intervals = [None] * len(estimate.counts) if estimate.intervals is None else map(tuple, estimate.intervals.tolist())
    total, *parts = (ClassCount(*pair) for pair in zip(estimate.counts.tolist(), intervals, strict=True))
    points = None
    if facts["localises"]:
        points = [Point(name, x, y) for name, rows in zip(names, tally.points(), strict=True) for x, y in rows.tolist()]
    return Prediction(
        tally.path,
        tally.size,
        count=total.objects,
        interval=total.interval,
        count_map=tally.count_map.tolist(),
        by_class=dict(zip(names, parts, strict=True)) if len(names) > 1 else None,
        points=points,
        is_unfamiliar=estimate.is_unfamiliar,
        frame=tally.frame,
    )
