"""``python -m mmda demo``: adaptation from start to end, on generated images."""

import argparse
from pathlib import Path
from typing import Any

from mmda.compat import CONFIG_DIR
from mmda.engine.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, default="work_dirs/demo", help="the folder for the data and the runs")
    parser.add_argument("--smoke", action="store_true", help="run only a few iterations")


def run(args: argparse.Namespace) -> None:
    from mmda.data.synthetic.fog import write_scenes

    print("Detection: labelled clear images to unlabelled foggy ones.", flush=True)
    write_scenes(args.work_dir / "data" / "fog")
    before = _train("source_only/source-only_faster-rcnn_r18_clear2fog.py", "fog", args)
    print(f"  target AP50 before adapting (source only): {before['metrics']['AP50']:.1f}", flush=True)
    after = _train("cctf/faster-rcnn_r18_clear2fog.py", "fog", args)
    print(f"  target AP50 after adapting (CCTF):         {after['metrics']['AP50']:.1f}")
    print(f"The runs are in {args.work_dir}.")


def _train(config: str, data: str, args: argparse.Namespace) -> dict[str, Any]:
    from mmda.engine.stages import StagedRunner

    folders = dict(data_root=str(args.work_dir / "data" / data), work_dir=str(args.work_dir / Path(config).stem))
    cfg = read_config(CONFIG_DIR / config, dict(folders, resume=True, smoke=args.smoke, log_level="ERROR"))
    return StagedRunner(cfg).train()
