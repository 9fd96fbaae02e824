"""Telling images that are like a counter's training images from those that are not.

A window of an image is described by the logarithms of its mean features. Those of the training windows are modelled
by probabilistic PCA (Tipping and Bishop, 1999), and a window's novelty is its Mahalanobis distance under that model.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmda.data.tiles import cut_tiles

_WINDOW_CELLS = 24
_FEATURE_FLOOR = 0.02
_MOST_COMPONENTS, _FOLDS = 16, 10
_QUANTILE, _MARGIN = 0.95, 1.5
_FOREIGN_SHARE, _FEWEST_WINDOWS = 0.1, 6


def window_descriptors(features: np.ndarray) -> np.ndarray:
    """``(windows, D)`` for a ``(D, h, w)`` map of features that are not negative."""
    means = [features[:, y1:y2, x1:x2].mean((1, 2)) for x1, y1, x2, y2 in windows_of(features)]
    return np.log(np.array(means) + _FEATURE_FLOOR)


def windows_of(features: np.ndarray) -> np.ndarray:
    """``(windows, 4)`` corners in the cells of a ``(D, h, w)`` map. They cover it once."""
    return np.array([tile.core for tile in cut_tiles((features.shape[2], features.shape[1]), (_WINDOW_CELLS,) * 2, 0)])


def fit_familiarity(images: list[np.ndarray]) -> dict[str, Any] | None:
    """Model the `window_descriptors` of the training images, as JSON data. Fewer than three images give ``None``.

    The limit of what is familiar comes from the distances of images that were left out of the fit.
    """
    if len(images) < 3:
        return None
    held_out = []
    for fold in range(folds := min(len(images), _FOLDS)):
        model = _fit(np.concatenate([windows for i, windows in enumerate(images) if i % folds != fold]))
        held_out += [np.median(_distances(windows, model)) for windows in images[fold::folds]]
    # A few images show little of how much their kind varies, so the margin is wider for them.
    limit = np.quantile(held_out, _QUANTILE) * _MARGIN * (1 + 2 / len(images))
    model = _fit(np.concatenate(images))
    return {name: np.round(values, 5).tolist() for name, values in dict(model, limit=max(limit, 1)).items()}


def novelty(windows: np.ndarray, model: Mapping[str, Any]) -> float:
    """The median distance of an image's windows, scaled so that an image above 1 is unfamiliar."""
    return float(np.median(_distances(windows, model)) / model["limit"])


def is_unfamiliar(windows: np.ndarray, objects: np.ndarray, model: Mapping[str, Any]) -> bool:
    """True if an image is novel as a whole, or if it is large and a tenth of its count lies in novel windows.

    ``objects`` has the count in each window.
    """
    novelties = _distances(windows, model) / model["limit"]
    foreign = objects[novelties > 1].sum()
    is_partly = len(windows) >= _FEWEST_WINDOWS and foreign > 1 + _FOREIGN_SHARE * objects.sum()
    return bool(is_partly or np.median(novelties) > 1)


def _fit(windows: np.ndarray) -> dict[str, Any]:
    mean = windows.mean(0, dtype=np.float64)
    _, singular, axes = np.linalg.svd(windows - mean, full_matrices=False)
    variances, kept = singular**2 / len(windows), min(_MOST_COMPONENTS, len(windows) // 2)
    residual = max(variances[kept:].sum() / windows.shape[1], 1e-4)
    return dict(mean=mean, axes=axes[:kept], variances=np.maximum(variances[:kept], residual), residual=residual)


def _distances(windows: np.ndarray, model: Mapping[str, Any]) -> np.ndarray:
    """Mahalanobis distances, divided by the root of the number of features."""
    centred = windows - np.asarray(model["mean"])
    along = np.square(centred @ np.transpose(model["axes"]))
    across = np.maximum(np.square(centred).sum(1) - along.sum(1), 0)
    return np.sqrt(((along / model["variances"]).sum(1) + across / model["residual"]) / windows.shape[1])
