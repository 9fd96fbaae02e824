"""Faults in mmdet's own heads."""

from functools import wraps
from typing import Any

from mmdet.models import SSDHead


def mend_ssd_head() -> None:
    """mmdet's prediction looks at a head's ``loss_cls``, which SSD's lacks."""
    build = SSDHead.__init__

    @wraps(build)
    def build_with_no_loss(head: SSDHead, *args: Any, **kwargs: Any) -> None:
        build(head, *args, **kwargs)
        head.loss_cls = getattr(head, "loss_cls", None)

    SSDHead.__init__ = build_with_no_loss
