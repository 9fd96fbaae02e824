"""``python -m mmda evaluate``."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from mmda.cli import arguments, predicting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser, "model")
    parser.add_argument(
        "labelled", type=Path, nargs="+", metavar="LABELLED", help="labelled images that the model was not trained on"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    predicting.add_cut_argument(parser, "the cut for precision, recall and F1 (default: auto, the model's own)")
    parser.add_argument("--radius", type=float, metavar="PIXELS", help="score a counter's points against true points")
    arguments.add_class_map_argument(parser)
    predicting.add_predictor_arguments(parser)
    arguments.add_reading_arguments(parser, with_cut=False)


def run(args: argparse.Namespace) -> None:
    predicting.check_paths(args.model, [*args.labelled, args.checkpoint])

    from mmda.api.evaluate import evaluate
    from mmda.evaluation.wording import as_text

    options = {key: vars(args)[key] for key in ("min_score", "radius", "orientation", "columns")}
    evaluation = evaluate(
        args.model, args.labelled, class_map=dict(args.class_map or ()), **options, **predicting.predictor_options(args)
    )
    print(json.dumps(asdict(evaluation), indent=2) if args.json else as_text(evaluation))
