"""Choosing a few of many things, with no randomness."""

from collections.abc import Sequence

import numpy as np


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """At most so many of them, at even steps from the first to the last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]
