"""What the accuracy tables share."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from mmda.engine.config import config_text, parse_config
from mmda.engine.stages import StagedRunner

Cell = tuple[str, str, float]
"""A row, a column and one measurement."""


def train(bases: list[str], data: Path, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    cfg = parse_config(config_text(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases])))
    root = data / Path(cfg.data_root).name
    options = deepcopy(options)  # Merging removes each _delete_.
    cfg.merge_from_dict(dict(options, data_root=str(root.absolute()), work_dir=str(folder), resume=True))
    return StagedRunner(cfg, quiet=True).train()
