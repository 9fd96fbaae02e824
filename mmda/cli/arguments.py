"""What the commands share: their training options, and how they fail."""

import argparse
import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from mmda.engine.ranks import torchrun_rank
from mmda.errors import InputError, is_out_of_memory


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError("a seed must be between 0 and 2147483647")
    return int(text)


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu, cuda:1 or mps (default: a CUDA GPU if one works, else the CPU)")


def add_config_arguments(parser: argparse.ArgumentParser, needs_work_dir: bool = False) -> None:
    from mmengine.config import DictAction  # `predict` starts sooner without mmengine.

    parser.add_argument("--work-dir", required=needs_work_dir, help="the folder for logs, weights and results")
    parser.add_argument("--data-root", help="the folder that relative dataset paths start from")
    add_device_argument(parser)
    parser.add_argument("--smoke", action="store_true", help="check the set-up: a few iterations on a few images")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="change the config")
    add_overwrite_argument(parser)


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that are not this command's own output")


def add_dataset_argument(parser: argparse.ArgumentParser, name: str, text: str, required: bool = False) -> None:
    """An option that takes several paths, and may be repeated."""
    metavar = "IMAGES" if name == "target" else "LABELLED"
    parser.add_argument(f"--{name}", nargs="+", action="extend", required=required, metavar=metavar, help=text)


def add_model_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    kinds = "a run, an export, an mmdet config, or a Hugging Face repository or folder"
    parser.add_argument(name, metavar="MODEL", help=f"a trained model: {kinds}")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="an mmdet config's weights, if not beside it")


def add_pixel_arguments(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading files")
    group.add_argument("--channels", nargs="+", action="extend", type=int, metavar="N", help="use only these, from 1")
    group.add_argument(
        "--planes",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="HOW",
        help="make one image of a TIFF stack: max, mean, min or a plane's number (default: max for Z)",
    )
    group.add_argument(
        "--intensity-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="the values that become black and white (default: fitted once to a dataset, and stored with its model)",
    )
    return group


def add_reading_arguments(parser: argparse.ArgumentParser, with_cut: bool = True) -> None:
    group = add_pixel_arguments(parser)
    group.add_argument("--orientation", choices=["upright", "raw"], help="how EXIF-rotated images were labelled")
    group.add_argument(
        "--columns", nargs="+", action=_Columns, metavar="ROLE=HEADER", help="a table's headers, such as count=cells"
    )
    if with_cut:
        group.add_argument("--min-score", type=float, metavar="S", help="the cut that makes labels of scored boxes")


def add_class_map_argument(parser: argparse.ArgumentParser) -> None:
    text = "rename a class; NAME= leaves it out"
    parser.add_argument("--class-map", nargs="+", action="extend", type=_renaming, metavar="NAME=NEW", help=text)


def _renaming(text: str) -> tuple[str, str | None]:
    name, equals, new_name = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NEW or NAME=")
    return name, new_name or None


class _Columns(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, values: Any, _: Any = None) -> None:
        if not all("=" in value for value in values):
            parser.error("--columns takes ROLE=HEADER, such as count=cells")
        args.columns = (args.columns or {}) | dict(value.split("=", 1) for value in values)


def pixel_options(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in ("channels", "planes", "intensity_range") if (value := vars(args)[key]) is not None}


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """A command's arguments, for the API function that has the same names."""
    return {key: value for key, value in vars(args).items() if key != "run" and value is not None}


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
    names = ("work_dir", "data_root", "device", "smoke", "resume", "launcher", "overwrite")
    options = {key: given[key] for key in names if given.get(key)}
    if given.get("seed") is not None:
        options["randomness.seed"] = args.seed
    return {**(args.cfg_options or {}), **options}


@contextmanager
def plain_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script, and the terminal not.
    try:
        # Under torchrun, every rank would print the same.
        with redirect_stdout(io.StringIO()) if torchrun_rank() else nullcontext():
            yield
    except KeyboardInterrupt as interruption:
        print(f"Stopped by Ctrl-C. {interruption}".strip(), file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except InputError as error:
        sys.exit(f"error: {error}")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit("error: Out of memory. Close other programs that use the device, or choose another with --device.")
    except (PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        sys.exit(f"error: {error.filename2 or error.filename}: {error.strerror}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(f"error: {error.strerror}. Files saved earlier are whole. Make room; --resume continues a run.")
