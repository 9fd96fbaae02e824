"""``mmda.Evaluation``, and the bootstrap behind its intervals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

RESAMPLES = 1000


@dataclass
class Evaluation:
    """A model's scores on labelled images. Shares are in percent, and a score that is undefined is ``None``."""

    task: str
    images: int
    metrics: dict[str, float | None]
    """For a detector ``AP50``, ``AP``, ``precision``, ``recall`` and ``F1``. For a counter, ``MAE`` comes first."""
    intervals: dict[str, tuple[float, float]]
    """For each metric, the middle 95% of its values when the images are drawn again with replacement."""
    classes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each class's own metrics, with their ``intervals`` and its number of true ``objects``."""
    confusion: dict[str, Any] | None = None
    """A detector's ``matrix``: true ``classes`` in rows, predicted ones in columns, and the background last."""
    notes: list[str] = field(default_factory=list)
    """What was not scored, and why."""


def bootstrap(
    measure: Callable[[np.ndarray], Mapping[Any, float]], images: int, resamples: int = RESAMPLES
) -> tuple[dict[Any, float | None], dict[Any, tuple[float, float]]]:
    """The values and 95% percentile intervals of ``measure``, which takes how many times each image counts.

    Whole images are drawn, since the objects in one image are not independent. One image gives no interval.
    """
    rng = np.random.default_rng(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = {key: float(value) if np.isfinite(value) else None for key, value in measure(np.ones(images)).items()}
        draws = [
            measure(np.bincount(rng.integers(images, size=images), minlength=images).astype(float))
            for _ in range(resamples if images > 1 else 0)
        ]
    intervals = {}
    for key in (key for key, value in values.items() if value is not None):
        if defined := [draw[key] for draw in draws if np.isfinite(draw[key])]:
            low, high = np.percentile(defined, (2.5, 97.5)).tolist()
            intervals[key] = low, high
    return values, intervals


def part_of(scores: Mapping[tuple[str | None, str], Any], name: str | None) -> dict[str, Any]:
    """Of ``scores`` by class and metric, those of one class. ``None`` stands for all classes together."""
    return {metric: value for (owner, metric), value in scores.items() if owner == name}
