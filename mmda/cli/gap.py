"""``python -m mmda gap``."""

import argparse
import json
from pathlib import Path

from mmda.cli.arguments import add_imagenet_argument, add_overwrite_argument, add_pixel_arguments, pixel_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a folder of images")
    parser.add_argument("target", type=Path, metavar="TARGET", help="a folder of images")
    parser.add_argument("--out", type=Path, default="gap.html", help="the page to write (default: %(default)s)")
    parser.add_argument("--images", type=int, default=300, help="the most to use of each folder (default: %(default)s)")
    add_imagenet_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the distances as JSON")
    add_overwrite_argument(parser)
    add_pixel_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.report.gap import describe, measure_gap

    gap = measure_gap(
        args.source, args.target, args.out, args.pretrained, args.images, pixel_options(args), args.overwrite
    )
    print(json.dumps(gap) if args.json else f"{describe(gap)}\nPlots and Fourier previews: {args.out}")
