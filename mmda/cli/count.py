"""``python -m mmda count``."""

import argparse

from mmda.cli import arguments
from mmda.methods import COUNTING_METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset_argument(parser, "source", "the labelled domain: counts, points or boxes", required=True)
    arguments.add_dataset_argument(
        parser, "target", "unlabelled images of the new domain, for label_gap, dann and adda"
    )
    arguments.add_dataset_argument(parser, "labels", "the counts of a handful of target images, 10 to 50")
    arguments.add_dataset_argument(parser, "val", "counts of other target images, only to report scores")
    parser.add_argument(
        "--method",
        choices=COUNTING_METHODS,
        default=COUNTING_METHODS[0],
        help="default: %(default)s, for what adds up over an image; for other numbers, such as an age, use fine_tune",
    )
    arguments.add_training_arguments(parser, needs_work_dir=True)
    arguments.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.api.count import count

    count(**arguments.keywords(args))
