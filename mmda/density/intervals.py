"""Prediction intervals from cross-validated errors."""

from collections.abc import Mapping

import numpy as np

LEVEL = 0.9
_UNFAMILIAR_WIDENING = 3


def error_scale(counts: np.ndarray, typical: np.ndarray, most: np.ndarray) -> np.ndarray:
    """How errors are taken to grow: ``sqrt(count + typical / 4 + 1 / 4)``, and in proportion beyond ``most``.

    ``typical`` and ``most`` are the mean and the largest count in training. Errors of single objects partly cancel,
    but a bias does not, and the labelled images say nothing of it in a much larger count.
    """
    return np.sqrt((counts + (typical + 1) / 4) * np.maximum(counts / np.maximum(most, 1), 1))


def intervals_of(counts: np.ndarray, fitted: Mapping[str, list[float]], is_unfamiliar: bool) -> np.ndarray:
    """``(N, 2)`` low and high ends. ``fitted`` has a ``factor``, ``typical`` and ``most`` for each of ``counts``."""
    reach = np.array(fitted["factor"]) * error_scale(counts, np.array(fitted["typical"]), np.array(fitted["most"]))
    if is_unfamiliar:
        reach = np.maximum(_UNFAMILIAR_WIDENING * reach, counts / 2)
    # The truth is a whole number, so a narrow interval must at least hold the nearest one.
    return np.column_stack([np.clip(counts - reach, 0, counts.round()), np.maximum(counts + reach, counts.round())])
