"""``python -m mmda detect``."""

import argparse

from mmda.cli import arguments
from mmda.methods import DETECTION_METHODS, DETECTION_NETWORKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset_argument(parser, "source", "the labelled domain: COCO, YOLO, VOC or another format of boxes")
    arguments.add_model_arguments(parser, "--model")
    arguments.add_dataset_argument(parser, "target", "unlabelled images of the new domain: a folder, a glob or a video")
    arguments.add_dataset_argument(parser, "labels", "a few labelled images of the new domain, to train on")
    arguments.add_dataset_argument(parser, "val", "other labelled images of the new domain, only to report scores")
    parser.add_argument("--classes", nargs="+", action="extend", metavar="NAME", help="detect only these classes")
    parser.add_argument(
        "--method",
        choices=DETECTION_METHODS,
        default=DETECTION_METHODS[0],
        help="default: %(default)s; the rest are published methods and their baselines",
    )
    parser.add_argument(
        "--network",
        choices=DETECTION_NETWORKS,
        help="default: dinov2; resnet is smaller and faster to predict with",
    )
    arguments.add_class_map_argument(parser)
    parser.add_argument(
        "--pseudo-labels",
        metavar="COCO_JSON",
        help="a stronger model's scored boxes for the target images, to learn from in place of the teacher's",
    )
    parser.add_argument(
        "--public-detector",
        metavar="MODEL",
        help="a second teacher for the classes that it knows, or none (default: facebook/detr-resnet-50)",
    )
    parser.add_argument("--budget", type=float, metavar="MINUTES", help="fit the schedule to about this much time")
    parser.add_argument(
        "--zoom",
        type=float,
        metavar="Z",
        help="enlarge the new domain's images Z times (default: found from them)",
    )
    arguments.add_training_arguments(parser, needs_work_dir=True)
    arguments.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.api.detect import detect

    detect(**arguments.keywords(args))
