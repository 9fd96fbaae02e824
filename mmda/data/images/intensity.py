"""The range of a dataset's values that becomes 0 to 255, and how its channels become red, green and blue."""

import colorsys
import math
from collections.abc import Sequence

import numpy as np

_TAIL_PERCENT = 0.1
_SIGNAL_IN_NOISE, _EMPTY_RANGE_IN_NOISE = 9, 64
_OUTLIER_FACTOR = 3
_NOMINAL_BITS = (8, 10, 12, 14, 16)


def channel_statistics(pixels: np.ndarray) -> np.ndarray:
    """``(3, C)`` for ``(H, W, C)``: each channel's low end, high end and noise.

    The noise is a robust deviation, from the differences between neighbours.
    """
    step = max(math.isqrt(pixels.shape[0] * pixels.shape[1] // 2**18), 1)
    sampled_rows = pixels[::step]
    sample, beside = (part[:, ::step].astype(np.float64) for part in (sampled_rows, np.roll(sampled_rows, 1, 1)))
    rows = []
    for values, neighbours in zip(np.moveaxis(sample, 2, 0), np.moveaxis(beside, 2, 0), strict=True):
        if not (finite := np.isfinite(values) & np.isfinite(neighbours)).any():
            rows.append([np.nan] * 3)
            continue
        low, high = _ends(values[finite])
        if low == 0 < high:  # Zeros far below a narrow band of values are a border or a gap, not data.
            band = _ends(values[finite & (values > 0)])
            low = band[0] if 0 < _OUTLIER_FACTOR * (band[1] - band[0]) < band[0] else low
        rows.append([low, high, np.median(np.abs(values[finite] - neighbours[finite])) / (0.6745 * math.sqrt(2))])
    return np.array(rows).T


def _ends(values: np.ndarray) -> np.ndarray:
    """The least and the greatest value, without a thousandth of them at each end, and at least one: a hot pixel."""
    tail = min(max(_TAIL_PERCENT, 100 / len(values)), 10)
    return np.percentile(values, (tail, 100 - tail), method="nearest")


def fit_ranges(statistics: Sequence[np.ndarray], is_float: bool, together: bool) -> list[tuple[float, float]]:
    """Each channel's low and high value, from the `channel_statistics` of some images. Colours go ``together``."""
    lows, highs, noises = np.array(statistics).transpose(1, 2, 0)
    if together:
        return [_fit_range(lows.min(0), highs.max(0), noises.max(0), is_float)] * 3
    return [_fit_range(lows[i], highs[i], noises[i], is_float) for i in range(len(lows))]


def _fit_range(lows: np.ndarray, highs: np.ndarray, noises: np.ndarray, is_float: bool) -> tuple[float, float]:
    used = highs > lows if (highs > lows).any() else highs == lows  # A blank or saturated frame says nothing.
    if not used.any():
        return 0.0, 1.0
    lows, highs, noise = np.sort(lows[used]), np.sort(highs[used]), np.median(noises[used])
    # The odd image that lies far outside the rest, as with a bright speck, must not flatten the dataset.
    odd = math.ceil((len(lows) - 1) / 10) if len(lows) > 2 else 0
    margin = _OUTLIER_FACTOR * max(highs[-1 - odd] - lows[odd], 0)
    low, high = lows[lows >= lows[odd] - margin][0], highs[highs <= highs[-1 - odd] + margin][-1]
    # Data that fills half of a sensor's range keeps that range, and so looks like its 8-bit copy.
    for top in [1] * is_float + [2**bits - 1 for bits in _NOMINAL_BITS]:
        if low >= 0 and high <= top and high - low >= top / 2:
            return 0.0, float(top)
    # An empty channel stays dark, instead of showing its noise as objects.
    reach = high - low if high - low > _SIGNAL_IN_NOISE * noise else _EMPTY_RANGE_IN_NOISE * noise
    return float(low), float(low + (reach or max(abs(low), 1)))


def colour_mix(channels: int) -> np.ndarray:
    """``(C, 3)``: each channel's share in red, green and blue. Two are magenta and green; more go round the hues."""
    if channels <= 2:
        return np.array([[1, 1, 1]] if channels == 1 else [[1, 0, 1], [0, 1, 0]], np.float32)
    hues = np.array([colorsys.hsv_to_rgb(index / channels, 1, 1) for index in range(channels)], np.float32)
    return hues / hues.sum(0)


def to_rgb(pixels: np.ndarray, ranges: Sequence[Sequence[float]]) -> np.ndarray:
    """``(H, W, 3)`` uint8 from ``(H, W, C)`` values and each channel's range. Undefined values become black."""
    rgb = np.zeros((3, *pixels.shape[:2]), np.float32)
    for values, (low, high), shares in zip(np.moveaxis(pixels, 2, 0), ranges, colour_mix(len(ranges)), strict=True):
        levels = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
        levels = np.fmin(np.fmax((levels - low) * (255 / (high - low)), 0), 255)
        for plane, share in zip(rgb, shares, strict=True):
            if share:
                plane += share * levels
    return np.moveaxis(rgb, 0, 2).round().astype(np.uint8, order="C")
