"""A trained network, without what only training needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor

from mmda.deploy.description import Description
from mmda.engine.checkpoints import load_weights
from mmda.registry import MODELS


@dataclass(kw_only=True)
class Trained(Description):
    network: Any
    """A detector or a regressor, in eval mode."""
    model_cfg: dict[str, Any]
    pipeline: list[dict]
    """Starts by loading an image and ends by packing it."""
    imports: list[str] = field(default_factory=list)
    """The modules that register its own parts."""

    @property
    def steps(self) -> dict[str, dict]:
        """The pipeline's steps by their type, with groups of named steps taken apart."""
        groups = (step.values() if step["type"].endswith("Steps") else [step] for step in self.pipeline)
        return {step["type"].split(".")[-1]: step for group in groups for step in group if isinstance(step, dict)}

    @property
    def resize(self) -> dict[str, Any]:
        """The ``scale`` and ``keep_ratio`` of its pipeline's resizing. Empty if it has none, or only a factor."""
        step = self.steps.get("Resize") or self.steps.get("FixShapeResize") or {}
        scale = step.get("scale") or (step.get("width") and (step["width"], step["height"]))
        scale = (scale, scale) if isinstance(scale, int) else scale
        return dict(scale=tuple(scale), keep_ratio=step.get("keep_ratio", False)) if scale else {}

    @property
    def most_boxes(self) -> int:
        """How many boxes a detector can report for one image."""
        test_cfg = self.model_cfg.get("test_cfg") or {}
        limit = test_cfg.get("rcnn", test_cfg).get("max_per_img")
        return limit or self.model_cfg.get("config", {}).get("num_queries", 100)


def build_network(model_cfg: dict[str, Any], state: dict[str, Tensor] | None = None, origin: str | Path = "") -> Any:
    """The network of a config in eval mode, filled with ``state`` if that is given."""
    with DefaultScope.overwrite_default_scope("mmda"):
        network = MODELS.build(ConfigDict(model_cfg))
    if state is not None:
        load_weights(network, state, origin)
    return network.eval().requires_grad_(False)
