"""What the commands that run a trained model share. Nothing here is slow to import."""

import argparse
import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmda.cli import arguments
from mmda.deploy.outputs.formats import FORMATS, format_name
from mmda.errors import InputError


def add_predictor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--classes", nargs="+", action="extend", metavar="NAME", help="use only these classes")
    parser.add_argument(
        "--zoom", type=float, metavar="Z", help="how many times to enlarge images for the network (default: found)"
    )
    parser.add_argument("--batch-size", type=int, default=8, help="default: %(default)s")
    arguments.add_device_argument(parser)


def predictor_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `mmda.Predictor`."""
    options = {key: vars(args)[key] for key in ("classes", "zoom", "batch_size", "device")}
    return dict(options, weights=args.checkpoint, pixels=arguments.pixel_options(args))


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="a .json, .csv or .xml file, or a FOLDER/ that gets the images too"
    )
    parser.add_argument("--format", type=format_name, choices=FORMATS, help="default: by the form of --out")
    arguments.add_overwrite_argument(parser)


def add_cut_argument(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--min-score", type=_cut, metavar="S|auto", help=text)


def _cut(text: str) -> float | str:
    try:
        if text == "auto" or 0 <= float(text) <= 1:
            return text if text == "auto" else float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is neither a score from 0 to 1 nor auto")


def check_paths(model: str | None, others: Iterable[Path | None]) -> None:
    """Refuse a mistyped path before the slow imports. ``others`` may be globs."""
    for path in filter(None, others):
        if not path.exists() and not next(glob.iglob(str(path), recursive=True), None):
            raise InputError(f"{path} does not exist.")
    if not model or "::" in model or os.path.exists(path := Path(model).expanduser()):
        return
    could_be_repository = len(path.parts) == 2 and not path.parent.exists() and path.suffix not in (".py", ".pth")
    if not could_be_repository:
        raise InputError(f"{model} is not a finished run or an export: it does not exist.")
