"""``python -m mmda export``."""

import argparse
from pathlib import Path

from mmda.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser, "model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--no-onnx", action="store_true", help="write only the config and the weights")
    arguments.add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.deploy.export import export

    onnx = False if args.no_onnx else None
    for file in export(args.model, args.out, weights=args.checkpoint, onnx=onnx, overwrite=args.overwrite):
        print(f"Wrote {file}")
