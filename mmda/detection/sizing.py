"""Choosing a detector, an image size and a schedule for a user's data. The rules read only the training labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmda.data.annotations import Record, median_side
from mmda.data.tiled import tiled_records
from mmda.engine.config import overlay

ZOOM = (0.55, 1.6)
_BACKBONE_RATE_SHARE = 0.3
_MUON_RATES = (2e-3, 8e-4)
_WITH_MUON = dict(
    optim_wrapper=dict(optimizer=dict(type="mmda.Muon"), paramwise_cfg=dict(custom_keys=dict(_use_="output_layers")))
)
_MOST_SHORTFALL = 1.25
_MOST_CROWD = 330
"""Proposals cost time in every step. Prediction splits an image that has more objects than the network can report."""


class Sizing(NamedTuple):
    base: str
    """The detector's base config."""
    settings: dict[str, Any]
    """To lay over it and over the laptop schedule."""
    zoom: float | None
    """At which to cut the labelled images into tiles, if their objects are too small for whole images."""


def recipe_for(labelled: Sequence[Record], network: str, on_gpu: bool) -> Sizing:
    longest, zoom = median_side(labelled), None
    # Large enough that nine boxes in ten are 16 pixels across, the smallest anchor, as far as the device allows.
    shares = [np.sqrt((b.x2 - b.x1) * (b.y2 - b.y1)) / max(r.size) for r in labelled if r.size for b in r.boxes]
    needed = min(16 / float(np.percentile(shares or [1], 10)), 1.5 * longest)
    usual, most = (640, 1024) if on_gpu else (320, 800)
    side = 32 * round(np.clip(max(min(longest, usual), needed), 128, most) / 32)
    if needed > _MOST_SHORTFALL * most and longest > most:
        zoom = round(needed / longest, 3)
        lengths = [max(b.x2 - b.x1, b.y2 - b.y1) for record in labelled for b in record.boxes]
        side = 32 * round(np.clip(2 * zoom * np.percentile(lengths, 99), 1.6 * usual, most) / 32)
        labelled = tiled_records(labelled, zoom, side) or labelled

    settings: dict[str, Any] = dict(image_scale=(side, side))
    if (crowd := min(int(max(record.objects for record in labelled)), _MOST_CROWD)) > 100:
        proposals = dict(nms_pre=max(3 * crowd, 1000), max_per_img=max(3 * crowd, 1000))
        test_cfg = dict(rpn=proposals, rcnn=dict(max_per_img=2 * crowd))
        settings["detector"] = dict(train_cfg=dict(rpn_proposal=proposals), test_cfg=test_cfg)
    if network == "resnet":
        return Sizing("detectors/faster-rcnn_r18", settings | _resnet_schedule(len(labelled), on_gpu), zoom)
    settings |= overlay(_short_schedule(len(labelled), on_gpu, _MUON_RATES), _WITH_MUON)
    return Sizing("detectors/faster-rcnn_r18-dinov2-s", settings | _crop(labelled, side, 512 if on_gpu else 352), zoom)


def _resnet_schedule(images: int, on_gpu: bool) -> dict[str, Any]:
    batch, passes, fewest, most = (8, 30, 1000, 20_000) if on_gpu else (4, 3, 300, 2000)
    iterations = int(np.clip(round(passes * images / batch, -2), fewest, most))
    settings: dict[str, Any] = dict(
        batch_size=batch,
        ema_decay=round(1 - 3 / iterations, 5),
        train_cfg=dict(max_iters=iterations * 5 // 3),
        stages=dict(burn_in=dict(train_cfg=dict(max_iters=iterations))),
    )
    if on_gpu:
        settings |= dict(num_workers=8, default_hooks=dict(checkpoint=dict(interval=1000)))
    return settings


def _short_schedule(images: int, on_gpu: bool, rates: tuple[float, float]) -> dict[str, Any]:
    """For features that are good from the start. ``rates`` are those of the burn-in and of adaptation."""
    batch, passes, fewest, most = (8, 15, 1000, 10_000) if on_gpu else (4, 3, 400, 800)
    iterations = int(np.clip(round(passes * images / batch, -2), fewest, most))
    burn_in, adapt = (dict[str, Any](optim_wrapper=dict(optimizer=dict(lr=rate))) for rate in rates)
    adapt["optim_wrapper"]["paramwise_cfg"] = dict(custom_keys=dict(backbone=dict(lr_mult=_BACKBONE_RATE_SHARE)))
    return dict(
        adapt,
        batch_size=batch,
        ema_decay=round(1 - 8 / iterations, 5),
        teacher_checks=4,
        train_cfg=dict(max_iters=iterations // 2),
        stages=dict(burn_in=dict(burn_in, train_cfg=dict(max_iters=iterations))),
        **(dict(num_workers=8, default_hooks=dict(checkpoint=dict(interval=1000))) if on_gpu else {}),
    )


def _crop(labelled: Sequence[Record], side: int, least: int) -> dict[str, Any]:
    """Crops of at least ``least`` pixels that hold nearly all objects with room to spare, if those are a saving."""
    shares = [max(b.x2 - b.x1, b.y2 - b.y1) / max(r.size) for r in labelled if r.size for b in r.boxes]
    crop = max(32 * round(1.3 * side * float(np.percentile(shares or [0], 95)) / 32), least)
    step = dict(type="mmda.CropAroundObject", side=crop)
    return dict(train_dataloader=dict(dataset=dict(random=dict(crop=step)))) if crop < side else {}


def tuning_settings(network: Mapping[str, Any], labelled: Sequence[Record], on_gpu: bool) -> dict[str, Any]:
    """A schedule for a trained detector. ``network`` has its ``detector``, ``image_scale`` and ``resize``."""
    detector, (short, long) = network["detector"], sorted(network["image_scale"])
    is_transformer = "decoder" in detector or "config" in detector
    is_own = "FoundationFusion" in repr(detector["backbone"]) if "backbone" in detector else False
    rate = 3e-5 if is_transformer else _MUON_RATES[1] if is_own else 1e-4
    settings = overlay(_short_schedule(len(labelled), on_gpu, (rate, rate)), _WITH_MUON if is_own else {})
    settings["stages"]["burn_in"]["train_cfg"] = settings["train_cfg"]
    settings["optim_wrapper"]["paramwise_cfg"]["bypass_duplicate"] = True  # Some detectors share a head between layers.
    if is_transformer:
        settings["optim_wrapper"]["clip_grad"] = dict(max_norm=0.1)
    if network["resize"]["keep_ratio"]:
        settings |= _crop(
            labelled, min(long, 2 * short), 352 if is_own and not on_gpu else 32 * round(0.8 * short / 32)
        )
    return settings | dict(model=dict(frozen_norm=True))
