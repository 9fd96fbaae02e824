"""``tools/train.py``, which ``mim train`` calls."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mmda.cli import arguments
from mmda.engine.config import read_config


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train every stage of a config.")
    parser.add_argument("config", help="a config file")
    arguments.add_training_arguments(parser)
    parser.add_argument("--amp", action="store_true", help="use bf16 even where the hardware only emulates it")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch")
    arguments.add_launcher_arguments(parser)
    args = parser.parse_args(argv)

    options = arguments.config_options(args)
    if args.amp:
        options["model.precision"] = "bf16"
    if args.auto_scale_lr:
        options["auto_scale_lr.enable"] = True
    with arguments.plain_errors():
        cfg = read_config(args.config, options)
        if args.auto_scale_lr and "base_batch_size" not in cfg.auto_scale_lr:
            parser.error("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config")
        cfg.setdefault("work_dir", str(Path("work_dirs", Path(args.config).stem)))

        from mmengine.dist import is_main_process

        from mmda.engine.stages import StagedRunner
        from mmda.report.run import write_report

        StagedRunner(cfg).train()
        if is_main_process():
            print(f"Report: {write_report(Path(cfg.work_dir), args.overwrite, cfg.get('device'))}")
