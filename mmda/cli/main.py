"""``python -m mmda``."""

import argparse
from collections.abc import Sequence

from mmda import __version__
from mmda.cli import cells, config, count, demo, detect, doctor, export, gap, inspect, predict, suggest
from mmda.cli.arguments import plain_errors

_COMMANDS = {
    "detect": (detect, "adapt a detector to unlabelled images"),
    "count": (count, "adapt a counter, with a handful of target counts"),
    "suggest": (suggest, "choose which target images to count"),
    "predict": (predict, "run a trained model on images"),
    "export": (export, "write a trained model for other programs"),
    "inspect": (inspect, "summarise a dataset and list its problems"),
    "config": (config, "write one stage of a config as a plain config, for any mmengine tool"),
    "gap": (gap, "measure and show how far apart two image folders are"),
    "doctor": (doctor, "check the install"),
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
