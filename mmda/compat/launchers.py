"""mmengine's launchers, on a machine without a GPU."""

from typing import Any

import torch
from mmengine.dist import init_dist

from mmda.patching import replaced


def init_dist_on_cpu(launcher: str, **options: Any) -> None:
    """The launchers select a GPU even where there is none."""
    with replaced(torch.cuda, "set_device", lambda _: None):
        init_dist(launcher, **dict(options, backend="gloo"))
