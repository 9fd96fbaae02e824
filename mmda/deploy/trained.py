"""A trained network, without what only training needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor

from mmda.engine.checkpoints import load_weights
from mmda.errors import InputError
from mmda.registry import MODELS


@dataclass
class Trained:
    network: Any
    """A detector or a regressor, in eval mode."""
    task: str
    """``"detect"`` or ``"count"``."""
    model_cfg: dict[str, Any]
    pipeline: list[dict]
    """Starts by loading an image and ends by packing it."""
    classes: list[str]
    files: list[Path]
    """What it was loaded from."""
    pixels: dict[str, Any] | None = field(default_factory=dict)
    """The settings of its `ImageReader`. ``None`` for a model that was trained on the reading of format version 1."""
    is_smoke: bool = False
    imports: list[str] = field(default_factory=list)
    """The modules that register its own parts."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What was measured of it after training, such as its score cuts and its object scale, as plain JSON data."""

    @property
    def steps(self) -> dict[str, dict]:
        """The pipeline's steps by their type, with groups of named steps taken apart."""
        groups = (step.values() if step["type"].endswith("Steps") else [step] for step in self.pipeline)
        return {step["type"].split(".")[-1]: step for group in groups for step in group if isinstance(step, dict)}

    def labels_of(self, names: Sequence[str]) -> list[int]:
        """The labels of the classes with these names, in any letter case."""
        if list(names) == self.classes:
            return list(range(len(names)))
        labels = {name.casefold(): label for label, name in reversed(list(enumerate(self.classes)))}
        if unknown := [name for name in names if name.casefold() not in labels]:
            raise InputError(
                f"The model has no class {unknown[0]!r}. It has: {', '.join(dict.fromkeys(self.classes))}."
            )
        return [labels[name.casefold()] for name in names]


def build_network(model_cfg: dict[str, Any], state: dict[str, Tensor] | None = None, origin: str | Path = "") -> Any:
    """The network of a config in eval mode, filled with ``state`` if that is given."""
    with DefaultScope.overwrite_default_scope("mmda"):
        network = MODELS.build(ConfigDict(model_cfg))
    if state is not None:
        load_weights(network, state, origin)
    return network.eval().requires_grad_(False)
