"""``python -m mmda detect``."""

import argparse

from mmda.cli.arguments import add_training_arguments
from mmda.errors import InputError

METHODS = ("recommended", "cctf", "aldi", "cmt", "adaptive_teacher", "mean_teacher", "source_only")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    labelled = "a COCO JSON, a YOLO data.yaml or a VOC folder"
    parser.add_argument("--source", required=True, metavar="LABELLED", help=f"the labelled domain: {labelled}")
    parser.add_argument("--target", required=True, metavar="IMAGE_DIR", help="unlabelled images of the new domain")
    parser.add_argument("--val", metavar="LABELLED", help="labelled images of the new domain, only to report scores")
    parser.add_argument(
        "--method",
        choices=METHODS,
        default=METHODS[0],
        help="default: %(default)s; the rest are published methods and their baseline",
    )
    parser.add_argument(
        "--class-map",
        nargs="+",
        default=[],
        type=_renaming,
        metavar="NAME=NEW",
        help="rename a class; NAME= leaves it out",
    )
    parser.add_argument(
        "--pseudo-labels",
        metavar="COCO_JSON",
        help="a stronger model's scored boxes for the target images, to learn from in place of the teacher's",
    )
    add_training_arguments(parser, needs_work_dir=True)


def run(args: argparse.Namespace) -> None:
    if args.pseudo_labels and args.method in ("source_only", "aldi"):
        raise InputError(
            f"The method {args.method} does not learn from boxes on the target, so not from --pseudo-labels."
        )

    import torch

    from mmda.cli.recipes import read_datasets, run_recipe
    from mmda.detection.sizing import recipe_for

    datasets = dict(
        source=dict(_use_="labelled", path=args.source),
        target=dict(_use_="unlabelled", path=args.target),
        test=dict(_use_="labelled", path=args.val, options=dict(split="val")) if args.val else None,
    )
    read = read_datasets(args, datasets)
    detector, schedule, settings = recipe_for(read["source"].records, on_gpu=torch.cuda.is_available())
    # The COCO rule would score only 100 boxes of a class in a crowded image.
    settings = dict(datasets=datasets, ap_rule="voc", **settings)
    if args.pseudo_labels:
        labelled = dict(datasets["target"] or {}, _use_="labelled", type="mmda.ModelLabelledImages")
        datasets["model_labelled"] = dict(labelled, predictions=args.pseudo_labels)
        settings["pair"] = dict(target=dict(_use_="datasets.model_labelled"))
    if args.class_map:
        settings["labelled"] = dict(class_map=list(args.class_map))
    run_recipe(args, [detector, f"methods/{args.method}", schedule], settings)


def _renaming(text: str) -> tuple[str, str | None]:
    name, equals, new_name = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NEW or NAME=")
    return name, new_name or None
