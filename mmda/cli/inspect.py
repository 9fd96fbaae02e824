"""``python -m mmda inspect``."""

import argparse
import json
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="PATH", help="a label file, a dataset's folder or a folder of images"
    )
    parser.add_argument("--format", help="such as voc or komatsuna (default: inferred)")
    parser.add_argument(
        "--split", choices=["train", "val"], default="train", help="of YOLO or VOC data (default: train)"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(args: argparse.Namespace) -> None:
    from mmda.data import formats
    from mmda.data.summary import summarise

    summary = summarise(formats.read(args.path.absolute(), args.format, split=args.split))
    if args.json:
        print(json.dumps(summary))
    else:
        for key, value in summary.items():
            lines = [f"{name}: {n}" for name, n in value.items()] if isinstance(value, dict) else value
            print(
                f"{key.replace('_', ' ')}:",
                *([f"\n  {line}" for line in lines] or ["none"] if isinstance(lines, list) else [value]),
            )
    if summary["problems"]:
        sys.exit(f"error: {len(summary['problems'])} problem(s), such as {summary['problems'][0]}")
