"""``python -m mmda suggest``."""

import argparse
from pathlib import Path

from mmda.cli import arguments, predicting
from mmda.deploy.outputs.formats import Output
from mmda.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="unlabelled images of the new domain")
    predicting.add_output_arguments(parser)
    parser.add_argument("--k", type=int, default=20, help="how many images you will label (default: %(default)s)")
    parser.add_argument(
        "--exclude", type=Path, nargs="+", action="extend", default=[], metavar="LABELLED", help="labelled already"
    )
    arguments.add_model_arguments(parser, "--model")
    predicting.add_predictor_arguments(parser)
    arguments.add_imagenet_argument(parser)
    arguments.add_pixel_arguments(parser)


def run(args: argparse.Namespace) -> None:
    predicting.check_paths(args.model, [*args.images, *args.exclude, args.checkpoint])
    output = Output.of(args.out, args.format)
    if not args.model and (needless := [key for key in ("checkpoint", "classes", "zoom") if vars(args)[key]]):
        raise InputError(f"--{needless[0]} needs --model.")

    from mmda.api.suggest import labels_path, write_suggestions
    from mmda.deploy.predictor import Predictor

    predictor = Predictor(args.model, **predicting.predictor_options(args)) if args.model else None
    options = dict(pretrained=args.pretrained, pixels=arguments.pixel_options(args), overwrite=args.overwrite)
    output = write_suggestions(args.images, output, args.k, predictor=predictor, exclude=args.exclude, **options)
    command = predictor.task if predictor else "count"
    if command == "detect":
        print(f"Wrote {args.k} varied image(s) that the model is unsure of to {args.out}, as {output.format}.")
    else:
        print(f"Wrote a plain spread of {args.k} image(s) to {args.out}. It has not been shown to beat a random draw.")
    task = "Fill in the counts" if output.format == "counts" else "Correct the labels and add what is missing"
    print(f"{task}, and give {labels_path(output)}, or your tool's export of it, to `{command}` as --labels.")
