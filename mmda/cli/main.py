"""``python -m mmda``."""

import argparse
from collections.abc import Sequence

from mmda import __version__
from mmda.cli import cells, demo
from mmda.cli.arguments import plain_errors

_COMMANDS = {
    "demo": (demo, "adapt on generated images"),
    "cells": (cells, "generate the synthetic cell datasets S, T2 and T3"),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m mmda", description="Domain adaptation for detection and counting.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    with plain_errors():
        args.run(args)
