"""``python -m mmda export``."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a work directory")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--no-onnx", action="store_true", help="write only the config and the weights")


def run(args: argparse.Namespace) -> None:
    from mmda.deploy.export import export

    for file in export(args.model, args.out, onnx=not args.no_onnx):
        print(f"Wrote {file}")
