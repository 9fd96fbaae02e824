"""What a stored model says about itself."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmda.errors import InputError


@dataclass(kw_only=True)
class Description:
    task: str
    """``"detect"`` or ``"count"``."""
    classes: list[str]
    files: list[Path]
    """What it was loaded from."""
    pixels: dict[str, Any] | None = field(default_factory=dict)
    """The settings of its `ImageReader`. ``None`` for a model that was trained on the reading of format version 1."""
    is_smoke: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    """What was measured of it after training, such as its score cuts and its object scale, as plain JSON data."""

    def warn_if_smoke(self, name: object) -> None:
        if self.is_smoke:
            print(f"Warning: {name} is only a smoke run, so its predictions mean nothing.", file=sys.stderr)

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
