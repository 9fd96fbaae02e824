"""``tools/test.py``, which ``mim test`` calls."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmda.cli import arguments
from mmda.destinations import Destinations
from mmda.engine.config import read_config
from mmda.errors import InputError


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Score a checkpoint on a config's test set.")
    parser.add_argument("config", help="a config file")
    parser.add_argument("checkpoint", help="a weights file, such as model.pth in a work directory")
    arguments.add_config_arguments(parser)
    parser.add_argument("--out", help="a .pkl file for the predictions")
    parser.add_argument("--show", action="store_true", help="show the detections in a window")
    parser.add_argument("--show-dir", help="a folder for drawn detections, under the log's folder if relative")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds that --show stays on each image")
    arguments.add_launcher_arguments(parser)
    args = parser.parse_args(argv)
    if args.out and not args.out.endswith((".pkl", ".pickle")):
        parser.error("--out must be a .pkl file")

    with arguments.plain_errors():
        cfg = read_config(args.config, {**arguments.config_options(args), "load_from": args.checkpoint})
        cfg.setdefault("work_dir", str(Path("work_dirs", Path(args.config).stem)))
        destination = Destinations("test", args.overwrite, [args.checkpoint, args.config])
        drawings = Path(args.show_dir or ".")
        if drawings.is_absolute() and any(drawings.glob("*")) and not args.overwrite:
            raise InputError(f"{drawings} already holds files. Choose another --show-dir, or add --overwrite.")
        if args.out:
            destination.check(Path(args.out))
            metrics = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
            cfg.test_evaluator = [*metrics, dict(type="DumpResults", out_file_path=args.out)]
        if args.show or args.show_dir:
            if "Det" not in cfg.get("visualizer", {}).get("type", ""):
                parser.error("this config cannot draw its test set; use `python -m mmda predict --draw`")
            drawing = dict(draw=True, show=args.show, wait_time=args.wait_time, test_out_dir=args.show_dir)
            cfg.merge_from_dict({"default_hooks.visualization": dict(type="DetVisualizationHook", **drawing)})

        from mmengine.dist import is_main_process

        from mmda.engine.stages import StagedRunner

        StagedRunner(cfg).test(partial(_check_drawings, folder=drawings) if args.show_dir else None)
        if args.out and is_main_process():
            destination.claim(Path(args.out))


def _check_drawings(runner: Any, folder: Path) -> None:
    """mmdet names its drawings like the images, so in the images' folder they would replace them."""
    dataset, folder = runner.test_dataloader.dataset, Path(runner.work_dir, runner.timestamp, folder)
    images = [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]
    Destinations("test", True, images, "Choose another --show-dir").check(*(folder / image.name for image in images))
