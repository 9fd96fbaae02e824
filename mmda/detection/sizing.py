"""Choosing a detector, an image size and a schedule for a user's data. The rules read only the source's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmda.data.annotations import Record, median_side


def recipe_for(source: Sequence[Record], on_gpu: bool) -> tuple[str, str, dict[str, Any]]:
    """The detector's and the schedule's base configs, and the settings to lay over them."""
    longest = median_side(source)
    # Large enough that nine boxes in ten are 16 pixels across, the smallest anchor, as far as the device allows.
    shares = [np.sqrt((b.x2 - b.x1) * (b.y2 - b.y1)) / max(r.size) for r in source if r.size for b in r.boxes]
    needed = min(16 / float(np.percentile(shares or [1], 10)), 1.5 * longest)
    usual, most = (800, 1333) if on_gpu else (320, 800)
    side = 32 * round(np.clip(max(min(longest, usual), needed), 128, most) / 32)

    batch, passes, fewest, most = (8, 30, 1000, 20_000) if on_gpu else (4, 3, 300, 2000)
    iterations = int(np.clip(round(passes * len(source) / batch, -2), fewest, most))
    settings: dict[str, Any] = dict(
        image_scale=(side, side),
        batch_size=batch,
        ema_decay=round(1 - 3 / iterations, 5),
        train_cfg=dict(max_iters=iterations * 5 // 3),
        stages=dict(burn_in=dict(train_cfg=dict(max_iters=iterations))),
    )
    if on_gpu:
        gentle = dict(optimizer=dict(lr=1e-4))  # The larger network needs a lower rate.
        settings |= dict(num_workers=8, optim_wrapper=gentle, default_hooks=dict(checkpoint=dict(interval=1000)))
        settings["stages"]["burn_in"]["optim_wrapper"] = gentle
    if (crowd := int(max(record.objects for record in source))) > 100:
        proposals = dict(nms_pre=max(3 * crowd, 1000), max_per_img=max(3 * crowd, 1000))
        test_cfg = dict(rpn=proposals, rcnn=dict(max_per_img=2 * crowd))
        settings["detector"] = dict(train_cfg=dict(rpn_proposal=proposals), test_cfg=test_cfg)
    return f"detectors/faster-rcnn_{'r50-fpn' if on_gpu else 'r18'}", "runtime/detection_laptop", settings
