"""The counting tables: target MSE. Only the stages that read the k labels are repeated for each k and label draw."""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from experiments import Cell, train

from mmda.cli.main import main
from mmda.compat import CONFIG_DIR
from mmda.data import formats
from mmda.engine.config import read_config

PAIRS = ("count_simulated2fluorescence", "count_fluorescence2stained", "count_raabin2bccd", "cells_s2t3")
METHODS = ("label_mean", "source_only", "fine_tune", "dann", "adda", "label_gap", "recommended", "oracle")
WITHOUT_K = ("source_only", "oracle")


def _on_the_target(path: str, value: Any) -> dict[str, Any]:
    return {f"stages.{stage}.{path}": value for stage in ("rehearse", "fine_tune")}


OWN_PRETRAINING: dict[str, dict[str, Any]] = {
    "no_jitter": {"variation.jitter": None},
    "stretch_by_channel": {"stretch.together": False},
}
ABLATIONS = {
    **OWN_PRETRAINING,
    "no_pretraining": {"stages.pretrain": None},
    "frozen_backbone": _on_the_target("model.frozen", "backbone"),
    "no_zoom": _on_the_target("model.zoom", 1),
    "no_turns": _on_the_target("variation.turn", None),
    "no_recalibration": _on_the_target("unit.again", False),
    "suggested_images": {},
}


def runs(args: argparse.Namespace, rows: Sequence[str], ks: Sequence[int]) -> Iterator[tuple]:
    """Yields each run's row, pair, k and results."""
    for row in args.rows or rows:
        method = "recommended" if row in ABLATIONS else row
        base = f"count_{method}" if method in ("recommended", *WITHOUT_K) else method
        for pair in args.pairs or PAIRS:
            folder = args.work_dir / pair
            bases = ["regressors/r18", f"benchmarks/{pair}", f"methods/{base}", "runtime/counting_laptop"]
            options: dict[str, Any] = {}
            if method != "label_mean" and row != "no_pretraining":
                owner = base if method in ("adda", "oracle", "recommended") else "source"
                owner = row if row in OWN_PRETRAINING else owner
                options["stages.pretrain.work_dir"] = str(folder / f"{owner}_pretrain")
            if method == "recommended":
                options["stages.rehearse.test_dataloader"] = None
            if method in ("dann", "adda", "label_gap"):
                options["stages.adapt.work_dir"] = str(folder / f"{method}_adapt")
            if method in WITHOUT_K:
                yield row, pair, None, train(bases, args.data, folder / base, dict(options, k=None))
                continue
            for k in args.k or ks:
                for draw in args.seeds or range(1 if row == "suggested_images" else 3):
                    changes = dict(options, k=k, label_draw=draw, **ABLATIONS.get(row, {}))
                    if row == "suggested_images":
                        changes["datasets.labels.path"] = _suggested_labels(args, pair, k)
                    yield row, pair, k, train(bases, args.data, folder / f"{row}_{k}_{draw}", changes)


def _suggested_labels(args: argparse.Namespace, pair: str, k: int) -> str:
    """Runs ``suggest``, and fills in the counts from the pair's labels."""
    cfg = read_config(CONFIG_DIR / f"_base_/benchmarks/{pair}.py")
    root, table = args.data / cfg.data_root.split("/")[-1], (args.work_dir / pair / f"suggested_{k}.csv").absolute()
    if not table.exists():
        main(["suggest", str(root / cfg.datasets.target.path), f"--k={k}", f"--out={table}"])
        records = formats.read((root / cfg.datasets.labels.path).resolve()).records
        counts = {record.path: record.count for record in records}
        paths = [(table.parent / line.rstrip(",")).resolve() for line in table.read_text().splitlines()[1:]]
        table.write_text("".join(f"{path},{counts[str(path)]}\n" for path in paths))
    return str(table)


def errors(args: argparse.Namespace, rows: Sequence[str], ks: Sequence[int]) -> Iterator[Cell]:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, pair, k, results in runs(args, rows, ks):
        found[f"{row}, k = {k}" if k else row][pair].append(results["metrics"]["MSE"])
        if row in ("dann", "adda"):
            found[f"{row}, no labels"][pair] = [results["stages"]["adapt"]["metrics"]["MSE"]]
    for row, by_pair in found.items():
        yield from ((row, pair.removeprefix("count_"), error) for pair, draws in by_pair.items() for error in draws)
        yield row, "geometric mean", statistics.geometric_mean(map(statistics.mean, by_pair.values()))


def intervals(args: argparse.Namespace) -> Iterator[Cell]:
    """The percentage of test images whose interval holds the true count."""
    covered, images = 0.0, 0.0
    for _, pair, k, results in runs(args, ["recommended"], (10, 50)):
        scores = results["metrics"]
        covered, images = covered + scores["coverage"] * scores["images"], images + scores["images"]
        yield f"k = {k}", pair.removeprefix("count_"), scores["coverage"]
    yield "all", "pooled", covered / images


TABLES = {
    "counting": lambda args: errors(args, METHODS, (10, 50)),
    "counting-ablation": lambda args: errors(args, ["recommended", *ABLATIONS], [10]),
    "intervals": intervals,
}
