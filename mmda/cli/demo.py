"""``python -m mmda demo``: both tasks from start to end, on generated images."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmda.cli.arguments import add_device_argument, add_overwrite_argument
from mmda.compat import CONFIG_DIR
from mmda.destinations import Destinations

_NIGHT = {"datasets.target.path": "night/train", "datasets.test.path": "night/test.json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir", type=Path, default="work_dirs/demo", help="for the data and the runs (default: %(default)s)"
    )
    parser.add_argument("--task", choices=["detect", "count"], help="show only this task")
    parser.add_argument("--smoke", action="store_true", help="run only a few iterations")
    add_device_argument(parser)
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    if args.task != "count":
        _detect(args)
    if args.task != "detect":
        _count(args)


def _detect(args: argparse.Namespace) -> None:
    from mmda.data.synthetic.fog import write_scenes

    print("Detection: from labelled daylight images to unlabelled ones at night.", flush=True)
    with _generating("fog", args) as folder:
        write_scenes(folder)
    before = _train("source_only/source-only_faster-rcnn_r18_clear2fog.py", "fog", "source_only", args, **_NIGHT)
    after = _train("recommended/recommended_faster-rcnn_r18_clear2fog.py", "fog", "detect", args, **_NIGHT)
    print(f"Target AP50 before adapting (source only): {before['metrics']['AP50']:.1f}")
    print(f"Target AP50 after adapting:                {after['metrics']['AP50']:.1f}\n", flush=True)


def _count(args: argparse.Namespace) -> None:
    from mmda.data.synthetic.cells import write_cells

    print("Counting: from 20-50 blue nuclei to 35-90 red cells, with 50 target counts.", flush=True)
    with _generating("cells", args) as folder:
        for domain in ("S", "T3"):
            write_cells(folder, domain, images=400)
    stages = _train("recommended/recommended_r18_cells_demo.py", "cells", "count", args)["stages"]
    print(f"Target mean absolute error before adapting: {stages['pretrain']['metrics']['AbsDiC']:.1f} cells")
    print(f"Target mean absolute error after adapting:  {stages['fine_tune']['metrics']['AbsDiC']:.1f} cells")


@contextmanager
def _generating(name: str, args: argparse.Namespace) -> Iterator[Path]:
    """Yields an empty folder, whose files then go into the data folder ``name`` unless that would lose any."""
    destinations = Destinations("demo", args.overwrite, advice="Choose another --work-dir")
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        for file in filter(Path.is_file, sorted(Path(folder).rglob("*"))):
            destinations.write(args.work_dir / "data" / name / file.relative_to(folder), file.read_bytes())


def _train(config: str, data: str, name: str, args: argparse.Namespace, **changes: str) -> dict[str, Any]:
    from mmda.engine.config import read_config
    from mmda.engine.stages import StagedRunner
    from mmda.report.run import write_report

    folders = dict(changes, data_root=str(args.work_dir / "data" / data), work_dir=str(args.work_dir / name))
    options = dict(folders, resume=True, smoke=args.smoke, overwrite=args.overwrite, device=args.device)
    results = StagedRunner(read_config(CONFIG_DIR / config, options), quiet=True).train()
    print(f"Report: {write_report(args.work_dir / name, args.overwrite, args.device)}", flush=True)
    return results
