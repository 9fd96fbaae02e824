"""``python -m mmda``."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mmda import __version__
from mmda.cli.arguments import plain_errors

_COMMANDS = {
    "detect": "adapt a detector to unlabelled images",
    "count": "adapt a counter, with a handful of target counts",
    "predict": "run a trained model on images",
    "evaluate": "score a trained model on labelled images",
    "suggest": "choose which target images to label",
    "export": "write a trained model for other programs",
    "inspect": "summarise a dataset and list its problems",
    "config": "write one stage of a config as a plain config, for any mmengine tool",
    "gap": "measure and show how far apart two image folders are",
    "doctor": "check the install",
    "demo": "adapt on generated images",
    "cells": "generate the synthetic cell datasets S, T2 and T3",
}


def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="python -m mmda", description="Domain adaptation for detection and counting.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # Only this command's module is imported, since others take half a second.
            module = import_module(f"mmda.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    with plain_errors():
        args.run(args)
