"""``python -m mmda suggest``."""

import argparse
from pathlib import Path

from mmda.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="unlabelled images of the new domain")
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="a table for you to fill in the counts")
    parser.add_argument("--k", type=int, default=20, help="how many images you will count (default: %(default)s)")
    arguments.add_imagenet_argument(parser)
    arguments.add_overwrite_argument(parser)
    arguments.add_pixel_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.api.suggest import write_suggestions

    write_suggestions(args.images, args.out, args.k, args.pretrained, arguments.pixel_options(args), args.overwrite)
    print(f"Wrote {args.k} image(s) to {args.out}. Fill in their counts, and give it to `count` as --labels.")
