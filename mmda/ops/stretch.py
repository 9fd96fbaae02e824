"""The contrast stretch of counting, for arrays and tensors alike."""

from typing import Any


def stretch_terms(low: Any, high: Any, max_gain: float) -> tuple[Any, Any]:
    """``gain, offset`` that take ``low`` to 0 and ``high`` to 255, or go as far that way as ``max_gain`` allows.

    The level that a full stretch leaves in place always stays, so a blank image remains as dark or bright as it was.
    """
    gain = (255 / (high - low).clip(min=1)).clip(max=max_gain)
    still = 255 * low / (255 - high + low).clip(min=1)
    return gain, still * (1 - gain)
