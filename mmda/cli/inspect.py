"""``python -m mmda inspect``."""

import argparse
import json
import sys
from pathlib import Path

from mmda.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="PATH", help="a label file, a dataset's folder or a folder of images"
    )
    parser.add_argument("--format", help="such as voc or komatsuna (default: inferred)")
    parser.add_argument(
        "--split", choices=["train", "val"], default="train", help="of YOLO or VOC data (default: train)"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--preview", type=Path, metavar="DIR", help="write a PNG of each image, as the network sees it")
    parser.add_argument("--draw-labels", action="store_true", help="draw the boxes and points in the previews")
    arguments.add_overwrite_argument(parser)
    arguments.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.api.preview import write_previews
    from mmda.data import formats
    from mmda.data.checks import check_columns_taken
    from mmda.data.summary import summarise

    options = {key: vars(args)[key] for key in ("split", "orientation", "columns", "min_score")}
    annotations = formats.read(args.path.absolute(), args.format, pixels=arguments.pixel_options(args), **options)
    check_columns_taken(args.columns, [annotations])
    if args.preview:
        written = write_previews(annotations, args.preview, args.draw_labels, args.overwrite)
        annotations.notes.append(f"wrote {written} preview(s) to {args.preview}")
    summary = summarise(annotations)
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
