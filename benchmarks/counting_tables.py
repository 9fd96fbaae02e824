"""The counting tables: target MSE. Only the stages that read the k labels are repeated for each k and label draw."""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments import Cell, train

from mmda.cli.main import main
from mmda.compat import CONFIG_DIR
from mmda.data import formats
from mmda.engine.config import read_config


class Marks(NamedTuple):
    """A pair's files of points or boxes, where ``{}`` is the split. They list the images as its count tables do."""

    source: str | None
    target: str
    radius: float | None = None
    """Of an object in pixels, where there are no boxes to tell."""


PAIRS = {
    "count_simulated2fluorescence": Marks(None, "fluorescence/{}.json"),
    "count_fluorescence2stained": Marks("fluorescence/{}.json", "stained/{}.json"),
    "count_raabin2bccd": Marks("raabin/{}.json", "bccd/{}.json"),
    "count_coast2desert": Marks("coast/points_{}.csv", "desert/points_{}.csv", radius=10),  # 6 m, as Ventura et al.
    "cells_s2t3": Marks("S/points_{}.csv", "T3/points_{}.csv", radius=9),
}
METHODS = ("label_mean", "source_only", "fine_tune", "dann", "adda", "label_gap", "local_sum", "recommended", "oracle")
WITHOUT_K = ("source_only", "oracle")
VARIANTS: dict[str, dict[str, Any]] = {
    "recommended": {},
    "points": {},
    "no_source": {"stages.pretrain": None},
    "no_generated_stage": {"stages.generated": None},
    "no_calibration": {"method_hooks.fit.again": False},
    "suggested_images": {},
}
"""Of the recommended method. All but ``points`` learn from the target's counts alone."""


class Outcome(NamedTuple):
    row: str
    pair: str
    k: int | None
    folder: Path
    results: dict[str, Any]


def runs(args: argparse.Namespace, rows: Sequence[str], ks: Sequence[int]) -> Iterator[Outcome]:
    for row in args.rows or rows:
        for pair in args.pairs or PAIRS:
            if row in WITHOUT_K:
                yield run_one(args, row, pair, None)
                continue
            for k in args.k or ks:
                yield from (run_one(args, row, pair, k, draw) for draw in args.seeds or range(3))


def run_one(
    args: argparse.Namespace, row: str, pair: str, k: int | None, draw: int = 0, name: str = "", **changes: Any
) -> Outcome:
    """Train a row on a pair, or find it trained. A run with further ``changes`` to its config needs a ``name``."""
    method = "recommended" if row in VARIANTS else row
    base = "density" if method == "recommended" else f"count_{method}" if method in WITHOUT_K else method
    bases = ["regressors/r18", f"benchmarks/{pair}", f"methods/{base}", "runtime/counting_laptop"]
    options = _variant_options(args, row, pair, k) if row in VARIANTS else _shared_stages(base, args.work_dir / pair)
    folder = args.work_dir / pair / (f"{name or row}_{k}_{draw}" if k else base)
    results = train(bases, args.data, folder, dict(options, k=k, **({"label_draw": draw} if k else {})) | changes)
    return Outcome(row, pair, k, folder, results)


def _shared_stages(base: str, folder: Path) -> dict[str, Any]:
    owner = base if base in ("adda", "count_oracle", "local_sum") else "source"
    options: dict[str, Any] = {} if base == "label_mean" else {"stages.pretrain.work_dir": f"{folder}/{owner}_pretrain"}
    if base in ("dann", "adda", "label_gap"):
        options["stages.adapt.work_dir"] = str(folder / f"{base}_adapt")
    return options | ({"stages.rehearse.test_dataloader": None} if base == "local_sum" else {})


def _variant_options(args: argparse.Namespace, row: str, pair: str, k: int | None) -> dict[str, Any]:
    marks, owner = PAIRS[pair], row if row in ("no_generated_stage", "no_calibration") else "recommended"
    options: dict[str, Any] = {
        "stages.generated.work_dir": str(args.work_dir / "generated"),
        "stages.pretrain.work_dir": str(args.work_dir / pair / f"{owner}_pretrain"),
        "stages.pretrain.test_dataloader": None,
    }
    if marks.source:
        options["datasets.source.path"] = marks.source.format("train")
    if row == "points":
        options |= {"datasets.labels.path": marks.target.format("train"), "target_canvases.with_sizes": False}
    if row == "suggested_images":
        options["datasets.labels.path"] = _suggested_labels(args, pair, k)
    removed = tuple(name for name, value in VARIANTS[row].items() if value is None)
    return {name: value for name, value in options.items() if not name.startswith(removed)} | VARIANTS[row]


def data_root(args: argparse.Namespace, pair: str) -> Path:
    return args.data / Path(read_config(CONFIG_DIR / f"_base_/benchmarks/{pair}.py").data_root).name


def _suggested_labels(args: argparse.Namespace, pair: str, k: int | None) -> str:
    """Runs ``suggest``, and fills in the counts from the pair's labels."""
    cfg = read_config(CONFIG_DIR / f"_base_/benchmarks/{pair}.py")
    root, table = data_root(args, pair), (args.work_dir / pair / f"suggested_{k}.csv").absolute()
    if not table.exists():
        main(["suggest", str(root / cfg.datasets.target.path), f"--k={k}", f"--out={table}"])
        records = formats.read((root / cfg.datasets.labels.path).resolve()).records
        counts = {record.path: record.count for record in records}
        paths = [(table.parent / line.rstrip(",")).resolve() for line in table.read_text().splitlines()[1:]]
        table.write_text("".join(f"{path},{counts[str(path)]}\n" for path in paths))
    return str(table)


def errors(args: argparse.Namespace, rows: Sequence[str], ks: Sequence[int]) -> Iterator[Cell]:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, pair, k, _, results in runs(args, rows, ks):
        found[f"{row}, k = {k}" if k else row][pair].append(results["metrics"]["MSE"])
        if row in ("dann", "adda"):
            found[f"{row}, no labels"][pair] = [results["stages"]["adapt"]["metrics"]["MSE"]]
    for row, by_pair in found.items():
        yield from ((row, pair.removeprefix("count_"), error) for pair, draws in by_pair.items() for error in draws)
        yield row, "geometric mean", statistics.geometric_mean(map(statistics.mean, by_pair.values()))


def intervals(args: argparse.Namespace) -> Iterator[Cell]:
    """The percentage of test images whose interval holds the true count, and of those that are flagged."""
    totals: dict[str, float] = defaultdict(float)
    for row, pair, k, _, results in runs(args, ["recommended", "points"], [10]):
        scores = results["metrics"]
        totals["images"] += scores["images"]
        for name in ("coverage", "unfamiliar"):
            totals[name] += scores[name] * scores["images"]
            yield f"{name}, {row}, k = {k}", pair.removeprefix("count_"), scores[name]
    yield from ((name, "pooled", totals[name] / totals["images"]) for name in ("coverage", "unfamiliar"))


TABLES = {
    "counting": lambda args: errors(args, METHODS, (10, 50)),
    "counting-variants": lambda args: errors(args, list(VARIANTS), [10]),
    "intervals": intervals,
}
