"""``python -m mmda suggest``."""

import argparse
import os
from pathlib import Path

from mmda.cli.arguments import add_imagenet_argument
from mmda.errors import InputError
from mmda.files import write_text

_CANDIDATES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGE_DIR", help="unlabelled images of the new domain")
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="a table for you to fill in the counts")
    parser.add_argument("--k", type=int, default=20, help="how many images you will count (default: %(default)s)")
    add_imagenet_argument(parser)


def run(args: argparse.Namespace) -> None:
    if args.out.exists():
        raise InputError(f"{args.out} already exists, and may hold your counts. Choose another --out.")

    import numpy as np

    from mmda.deploy.features import imagenet_features
    from mmda.deploy.outputs import table_text
    from mmda.deploy.predictor import find_images
    from mmda.ops.representatives import representatives

    paths = np.random.default_rng(0).permutation([image["img_path"] for image in find_images(args.images)])
    paths = paths[:_CANDIDATES]
    if not 1 <= args.k <= len(paths):
        raise InputError(f"--k must be between 1 and {len(paths)}, not {args.k}.")
    chosen = paths[representatives(imagenet_features(paths.tolist(), args.pretrained), args.k)]
    names = [Path(os.path.relpath(os.path.realpath(path), args.out.resolve().parent)).as_posix() for path in chosen]
    write_text(args.out, table_text(["count"], {name: [""] for name in names}))
    print(f"Wrote {args.k} image(s) to {args.out}. Fill in their counts, and give it to `count` as --labels.")
