"""What ``detect`` and ``count`` share: reading the user's data, and running the config made for it."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmda.cli.arguments import config_options
from mmda.data import formats
from mmda.data.annotations import Annotations
from mmda.engine.config import config_text, overlay, parse_config
from mmda.engine.stages import StagedRunner
from mmda.errors import InputError
from mmda.files import write_text
from mmda.report.run import summary, write_report

RECIPE = "recipe.py"
_NOT_PART_OF_THE_RECIPE = ("work_dir", "resume", "smoke")


def data_root(args: argparse.Namespace) -> str:
    return os.path.abspath(os.path.expanduser(args.data_root or "."))


def read_datasets(args: argparse.Namespace, datasets: Mapping[str, dict | None]) -> dict[str, Annotations]:
    """Read every dataset of the config's ``datasets`` entry, and raise the problems of all of them together."""
    read, errors = {}, []
    for role, entry in datasets.items():
        if entry:
            try:
                format = "folder" if entry["_use_"] == "unlabelled" else None
                read[role] = formats.read(Path(data_root(args), entry["path"]), format, **entry.get("options", {}))
                read[role].raise_problems()
            except InputError as error:
                errors.append(str(error))
            else:
                print(
                    f"{role}: {len(read[role].records)} images, read as {read[role].format}",
                    *read[role].notes,
                    sep="; ",
                )
    if errors:
        raise InputError("\n".join(errors))
    return read


def run_recipe(args: argparse.Namespace, bases: Sequence[str], settings: dict[str, Any]) -> None:
    options, changes = config_options(args), Config()
    changes.merge_from_dict({key: value for key, value in options.items() if key not in _NOT_PART_OF_THE_RECIPE})
    entries = overlay(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases], **settings), changes.to_dict())
    text = config_text(dict(entries, data_root=data_root(args)))
    cfg = parse_config(text)
    cfg.merge_from_dict({key: options[key] for key in _NOT_PART_OF_THE_RECIPE if key in options})

    runner, work_dir = StagedRunner(cfg, quiet=True), Path(args.work_dir)
    print(f"Stages: {', '.join(stage.name for stage in runner.stages)}. The config is {work_dir / RECIPE}.", flush=True)
    write_text(work_dir / RECIPE, text)
    print(summary(runner.train()))
    print(f"Report: {write_report(work_dir)}")
