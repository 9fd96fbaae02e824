"""What ``detect`` and ``count`` share: reading the user's data, and running the config made for it."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmda.cli.arguments import config_options
from mmda.data import formats
from mmda.data.annotations import Annotations, median_side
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
    for role, entry in overlay(datasets, _changes(args).get("datasets", {})).items():
        if not entry:
            continue
        try:
            format = entry.get("format", "folder" if entry.get("_use_") == "unlabelled" else None)
            path = Path(data_root(args), os.path.expanduser(entry["path"]))
            found = read[role] = formats.read(path, format, **entry.get("options", {}))
            found.raise_problems()
            print(f"{role}: {len(found.records)} images, read as {found.format}", *found.notes, sep="; ")
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    for doubt in _doubts(read):
        print(f"Warning: {doubt}", file=sys.stderr)
    return read


def _doubts(read: Mapping[str, Annotations]) -> Iterator[str]:
    source = read["source"].records
    if "test" in read:
        trained = {os.path.realpath(record.path) for record in source}
        if shared := sum(os.path.realpath(record.path) in trained for record in read["test"].records):
            yield f"{shared} image(s) of --val are also in --source, so its scores will be too good."
    if target := read.get("labels") or read.get("target"):
        sides = median_side(source), median_side(target.records)
        if max(sides) > 2.5 * min(sides):
            yield (
                f"The source's images are {sides[0]:.0f} px long and the target's {sides[1]:.0f} px, and both are "
                "resized to one size. If the larger ones show a wider field, cut them into tiles first."
            )


def run_recipe(args: argparse.Namespace, bases: Sequence[str], settings: dict[str, Any]) -> None:
    entries = overlay(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases], **settings), _changes(args))
    text = config_text(dict(entries, data_root=data_root(args)))
    cfg = parse_config(text)
    cfg.merge_from_dict({key: value for key, value in config_options(args).items() if key in _NOT_PART_OF_THE_RECIPE})

    runner, recipe = StagedRunner(cfg, quiet=True), Path(args.work_dir, RECIPE)
    print(f"Stages: {', '.join(stage.name for stage in runner.stages)}. The config is {recipe}.", flush=True)
    if recipe.exists() and recipe.read_bytes() != text.encode():  # The user may have edited it.
        spare = next(path for n in count(1) if not (path := recipe.with_name(f"recipe.{n}.py")).exists())
        print(f"The recipe that was there is now {recipe.rename(spare)}.")
    write_text(recipe, text)
    print(summary(runner.train()))
    print(f"Report: {write_report(recipe.parent)}")


def _changes(args: argparse.Namespace) -> dict[str, Any]:
    changes = Config()
    changes.merge_from_dict({k: value for k, value in config_options(args).items() if k not in _NOT_PART_OF_THE_RECIPE})
    return changes.to_dict()
