"""``python -m mmda count``."""

import argparse

from mmda.cli.arguments import add_training_arguments
from mmda.errors import InputError

ADVERSARIAL = ("label_gap", "dann", "adda")
METHODS = ("recommended", *ADVERSARIAL, "fine_tune", "source_only")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", required=True, metavar="CSV", help="the labelled domain: a table of image,count")
    parser.add_argument(
        "--target", metavar="IMAGE_DIR", help="unlabelled images of the new domain, for label_gap, dann and adda"
    )
    parser.add_argument("--labels", metavar="CSV", help="the counts of a handful of target images, 10 to 50")
    parser.add_argument("--val", metavar="CSV", help="counts of other target images, only to report scores")
    parser.add_argument(
        "--method",
        choices=METHODS,
        default=METHODS[0],
        help="default: %(default)s, for what adds up over an image; for other numbers, such as an age, use fine_tune",
    )
    add_training_arguments(parser, needs_work_dir=True)


def run(args: argparse.Namespace) -> None:
    if not args.labels and args.method != "source_only":
        raise InputError(f"The method {args.method} needs --labels.")
    if not args.target and args.method in ADVERSARIAL:
        raise InputError(f"The method {args.method} needs --target.")

    import torch

    from mmda.cli.recipes import read_datasets, run_recipe
    from mmda.counting.sizing import recipe_for

    datasets = dict(
        source=dict(_use_="labelled", path=args.source),
        target=dict(_use_="unlabelled", path=args.target) if args.target else None,
        labels=dict(_use_="labelled", path=args.labels) if args.labels else None,
        test=dict(_use_="labelled", path=args.val, options=dict(split="val")) if args.val else None,
    )
    read = read_datasets(args, datasets)
    for role in read.keys() & {"source", "labels"}:
        if len({record.objects for record in read[role].records}) < 2:
            raise InputError(f"{read[role].origin} needs at least two different counts, to show what the range is.")
    if args.target and args.method not in ADVERSARIAL:
        print(f"The method {args.method} does not learn from the unlabelled images of --target.")
    labelled = read["labels"].records if "labels" in read else []
    regressor, schedule, settings = recipe_for(read["source"].records, labelled, on_gpu=torch.cuda.is_available())
    method = f"count_{args.method}" if args.method in ("recommended", "source_only") else args.method
    run_recipe(args, [regressor, f"methods/{method}", schedule], dict(datasets=datasets, k=None, **settings))
