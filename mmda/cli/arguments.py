"""What the commands share: their training options, and how they fail."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.config import DictAction

from mmda.errors import InputError


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError("a seed must be between 0 and 2147483647")
    return int(text)


def add_config_arguments(parser: argparse.ArgumentParser, needs_work_dir: bool = False) -> None:
    parser.add_argument("--work-dir", required=needs_work_dir, help="the folder for logs, weights and results")
    parser.add_argument("--data-root", help="the folder that relative dataset paths start from")
    parser.add_argument("--smoke", action="store_true", help="check the set-up: a few iterations on a few images")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="change the config")


def add_training_arguments(parser: argparse.ArgumentParser, needs_work_dir: bool = False) -> None:
    add_config_arguments(parser, needs_work_dir)
    parser.add_argument("--seed", type=seed, help="the random seed (default: the config's, 0)")
    parser.add_argument(
        "--resume", nargs="?", const="auto", choices=["auto"], help="continue the unfinished run in the work directory"
    )


def add_imagenet_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pretrained", default="timm/resnet18.tv_in1k", help="ResNet-18 weights: a file or a hub name")


def add_launcher_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none", help="job launcher")
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help=argparse.SUPPRESS)


def config_options(args: argparse.Namespace) -> dict[str, Any]:
    """The dotted config overrides that the shared arguments stand for."""
    given = vars(args)
    if "local_rank" in given:
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    options = {key: given[key] for key in ("work_dir", "data_root", "smoke", "resume", "launcher") if given.get(key)}
    if given.get("seed") is not None:
        options["randomness.seed"] = args.seed
    return {**(args.cfg_options or {}), **options}


@contextmanager
def plain_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script, and the terminal not.
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except (PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        sys.exit(f"error: {error.filename2 or error.filename}: {error.strerror}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(f"error: {error.strerror}. Files saved earlier are whole. Make room; --resume continues a run.")
