"""One stage of a config as a plain config, which any mmengine tool reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmda import registry  # noqa: F401 (planning builds datasets)
from mmda.engine.config import config_text, read_config
from mmda.engine.plan import plan_stages
from mmda.engine.workdir import WEIGHTS
from mmda.errors import InputError


def stage_config_text(config: str | Path, name: str | None, options: Mapping[str, Any]) -> str:
    """What the Runner of the stage ``name`` gets, by default the last. A later stage loads the one before it."""
    cfg = read_config(config, options)
    cfg.setdefault("work_dir", str(Path("work_dirs", Path(config).stem)))
    stages = plan_stages(cfg)
    names = [stage.name for stage in stages]
    if name not in (None, *names):
        raise InputError(f"{config} has no stage {name!r}. It has: {', '.join(names)}.")
    position = names.index(name or names[-1])
    plain: dict[str, Any] = dict(stages[position].cfg, work_dir=str(stages[position].folder))
    if position:
        plain["load_from"] = str(stages[position - 1].folder / WEIGHTS)
    if "detector" in plain["model"]:
        plain["model"] = dict(plain["model"], backbone={})  # mmdet's init_detector looks into this entry.
    plain["visualizer"] = {"type": "Visualizer", "name": "visualizer", **plain.get("visualizer", {})}
    return config_text(plain)
