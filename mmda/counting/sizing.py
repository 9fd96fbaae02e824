"""Choosing a network and a schedule for a user's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmda.data.annotations import Record, median_side


def recipe_for(source: Sequence[Record], labelled: Sequence[Record], on_gpu: bool) -> tuple[str, str, dict[str, Any]]:
    """The regressor's and the schedule's base configs, and the settings to lay over them.

    The images are large enough for the source and for the ``labelled`` target images alike.
    """
    batch, most_steps, usual, largest = (32, 500, 320, 640) if on_gpu else (16, 40, 224, 384)
    wanted = max(_side_for(records, usual) for records in (source, labelled) if records)
    side = 32 * round(np.clip(wanted, 96, largest) / 32)
    steps = int(np.clip(len(source) // batch, 20, most_steps))
    settings = dict(image_scale=(side, side), batch_size=batch, epoch_steps=steps, num_workers=4 if on_gpu else 0)
    return f"regressors/{'r50' if on_gpu else 'r18'}", "runtime/counting_laptop", settings


def _side_for(records: Sequence[Record], usual: int) -> float:
    # Crowded images need more pixels: about 16 x 16 for each object.
    needed = 16 * max(float(np.percentile([record.objects for record in records], 90)), 0) ** 0.5
    return min(median_side(records), max(usual, needed))
