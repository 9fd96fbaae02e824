"""``python -m mmda count``."""

import argparse

from mmda.cli import arguments
from mmda.methods import COUNTING_METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset_argument(parser, "labels", "counts, points or boxes of a handful of your images, 10 to 50")
    arguments.add_dataset_argument(parser, "source", "a labelled domain with similar objects, to learn from first")
    arguments.add_dataset_argument(parser, "target", "your unlabelled images, which show what a familiar image is")
    arguments.add_dataset_argument(parser, "val", "labels of other images of yours, only to report scores")
    parser.add_argument("--model", metavar="RUN", help="an earlier counter's run or export, to continue from")
    parser.add_argument(
        "--zoom", type=float, metavar="Z", help="how much to enlarge the labelled images (default: their labels decide)"
    )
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
