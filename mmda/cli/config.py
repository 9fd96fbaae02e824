"""``python -m mmda config``."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from mmda.cli import arguments
from mmda.destinations import Destinations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a config file, such as a run's recipe.py")
    parser.add_argument("--stage", metavar="NAME", help="default: the last")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: the terminal")
    arguments.add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    destination = Destinations("config", args.overwrite, [args.config])
    destination.check(*filter(None, [args.out]))
    with redirect_stdout(sys.stderr):  # The datasets' notes must not end up in a config that is piped to a file.
        from mmda.api.config import stage_config_text

        text = stage_config_text(args.config, args.stage, arguments.config_options(args))
    if args.out:
        destination.write(args.out, text)
    print(f"Wrote {args.out}" if args.out else text)
