"""``python -m mmda predict``."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from mmda.cli import arguments, predicting
from mmda.deploy.outputs.formats import Output
from mmda.destinations import Destinations
from mmda.errors import InputError

if TYPE_CHECKING:
    from mmda.api.predict import Written

_NAMED_CLASSES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser, "model")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="an image, a folder, a glob or a video")
    predicting.add_output_arguments(parser)
    predicting.add_cut_argument(
        parser, "the cut for boxes (default: auto, the model's own for each class; but a COCO file goes down to 0.05)"
    )
    parser.add_argument("--points", type=Path, metavar="CSV", help="a table of the counted points or the box centres")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="a folder for copies with the predictions drawn in")
    parser.add_argument("--intervals", action="store_true", help="add each count's 90%% interval, as low and high")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one frame in N of a video")
    predicting.add_predictor_arguments(parser)
    arguments.add_pixel_arguments(parser)


def run(args: argparse.Namespace) -> None:
    predicting.check_paths(args.model, [*args.images, args.checkpoint])
    output = Output.of(args.out, args.format)
    files = [path for path in (None if output.is_folder else output.path, args.points) if path]
    Destinations("predict", args.overwrite).check(*files)

    from mmda.api.predict import write_predictions
    from mmda.deploy.predictor import Predictor

    options = {key: vars(args)[key] for key in ("min_score", "points", "draw", "intervals", "every", "overwrite")}
    written = write_predictions(
        Predictor(args.model, **predicting.predictor_options(args)), args.images, output, **options
    )
    if not written:
        return
    print(f"Wrote the predictions for {len(written.predictions)} image(s) to {args.out}, as {written.format}.")
    _summarise(written)
    if written.failures:
        raise InputError("\n  ".join([f"{len(written.failures)} image(s) were left out:", *written.failures]))


def _summarise(written: "Written") -> None:
    from mmda.data.images.listing import some_of
    from mmda.deploy.cuts import cuts_text
    from mmda.deploy.outputs.drawing import count_text

    predictions = list(written.predictions.values())
    if cuts := predictions[0].cuts:
        boxes = Counter(found.name for prediction in predictions for found in prediction.confident())
        parts = some_of([f"{count} {name}" for name, count in boxes.most_common()], _NAMED_CLASSES)
        print(f"Found {parts or 'nothing'}. Cut: {cuts_text(cuts)}, {written.cuts_origin}.")
    else:
        names = predictions[0].by_class or {}
        totals = {name: sum((p.by_class or {})[name].objects for p in predictions) for name in names if len(names) > 1}
        parts = ", ".join(f"{count_text(total)} {name}" for name, total in totals.items())
        print(f"Counted {count_text(sum(p.count or 0 for p in predictions))} in all{f': {parts}' if parts else ''}.")
    if unfamiliar := [name for name, prediction in written.predictions.items() if prediction.is_unfamiliar]:
        print(
            f"Warning: {len(unfamiliar)} image(s) are unlike those that the model was trained on, so their counts may "
            f"be far off: {some_of(unfamiliar)}.",
            file=sys.stderr,
        )
