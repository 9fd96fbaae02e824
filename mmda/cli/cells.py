"""``python -m mmda cells``: the synthetic benchmark of the counting paper."""

import argparse
from pathlib import Path

from mmda.cli.arguments import add_overwrite_argument, seed
from mmda.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default="data/cells", help="the data root to write (default: %(default)s)")
    parser.add_argument(
        "--domains", nargs="+", choices=["S", "T2", "T3"], default=["S", "T2", "T3"], help="default: all"
    )
    parser.add_argument("--images", type=int, default=60_000, help="in each domain (default: %(default)s)")
    parser.add_argument("--seed", type=seed, default=0, help="the random seed")
    add_overwrite_argument(parser)


def run(args: argparse.Namespace) -> None:
    from mmda.data.synthetic.cells import write_cells

    if args.images < 4:
        raise InputError("--images must be at least 4, to fill the three splits.")
    if taken := [
        str(args.out / domain) for domain in args.domains if (args.out / domain).exists() and not args.overwrite
    ]:
        raise InputError(f"{', '.join(taken)} already exists. Choose another --out, or add --overwrite.")
    for domain in args.domains:
        write_cells(args.out, domain, args.images, args.seed)
        print(f"Wrote {args.images} images to {args.out / domain}", flush=True)
