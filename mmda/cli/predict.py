"""``python -m mmda predict``."""

import argparse
from pathlib import Path

from mmda.cli import arguments
from mmda.destinations import Destinations
from mmda.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser, "model")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="an image, a folder or a glob")
    parser.add_argument("--out", type=Path, required=True, help="a COCO JSON or a CSV of boxes, or a CSV of counts")
    parser.add_argument("--classes", nargs="+", action="extend", metavar="NAME", help="report only these classes")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="a folder for copies with the predictions drawn in")
    parser.add_argument("--intervals", action="store_true", help="add each count's 90%% interval, as low and high")
    parser.add_argument("--batch-size", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    arguments.add_overwrite_argument(parser)
    arguments.add_pixel_arguments(parser)


def run(args: argparse.Namespace) -> None:
    Destinations("predict", args.overwrite).check(args.out)  # Before the slow imports.

    from mmda.api.predict import write_predictions
    from mmda.deploy.predictor import Predictor

    model = dict(weights=args.checkpoint, classes=args.classes, pixels=arguments.pixel_options(args))
    predictor = Predictor(args.model, device=args.device, batch_size=args.batch_size, **model)
    written = write_predictions(
        predictor, args.images, args.out, draw=args.draw, intervals=args.intervals, overwrite=args.overwrite
    )
    print(f"Wrote the predictions for {written.images} image(s) to {args.out}")
    if written.failures:
        raise InputError("\n  ".join([f"{len(written.failures)} image(s) were left out:", *written.failures]))
