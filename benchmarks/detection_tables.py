"""The detection tables: target AP50, with one detector and one schedule for every row."""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from experiments import Cell, train

from mmda.compat import CONFIG_DIR
from mmda.engine.config import read_config
from mmda.report.run import logged_curves

PAIRS = ("pbc2bccd", "stained2fluorescence", "fluorescence2stained")


class Row(NamedTuple):
    method: str
    changes: dict[str, Any]
    seeds: int = 1
    burn_in: str | None = None
    """Another row, whose burn-in is the same."""


_RECOMMENDED = read_config(CONFIG_DIR / "_base_/methods/recommended.py").to_dict()
SAME_AUGMENTATION = {"model.views.sup.zoom": _RECOMMENDED["zoom"], "strong.erase": ()}
_NO_TEACHER = dict.fromkeys(("model.objectives", "model.views.unsup_teacher", "model.views.unsup_student", "selection"))
# Test scores at each of the teacher's checks. They only report.
CURVE = {
    "stages.adapt.val_dataloader": dict(_use_="test_dataloader"),
    "stages.adapt.val_evaluator": dict(_use_="test_evaluator"),
    "stages.adapt.val_cfg": dict(type="ValLoop"),
    "stages.adapt.train_cfg.val_interval": 50,
}
_CHOSEN = {"selection": dict(_RECOMMENDED["selection"], _delete_=True), **CURVE}
METHODS = {
    "source_only_plain": Row("source_only", {"model.views.sup.steps.strong": None}, 3),
    "source_only": Row("source_only", {}),
    "mean_teacher": Row("mean_teacher", {}, burn_in="source_only"),
    "adaptive_teacher": Row("adaptive_teacher", {}),
    "cmt": Row("cmt", {}, burn_in="adaptive_teacher"),
    "cctf": Row("cctf", {}),
    "aldi": Row("aldi", {}, burn_in="source_only"),
    "source_only_same_augmentation": Row("source_only", SAME_AUGMENTATION, 3),
    "recommended": Row("recommended", CURVE, 3),
    "oracle": Row("oracle", SAME_AUGMENTATION, 3),
}
ABLATIONS = {
    "no_palette": Row("recommended", {"model.views.sup.steps.style": None, "selection": None}),
    "no_zoom": Row("recommended", {"zoom": None, "selection": None}),
    "no_self_training": Row("recommended", _NO_TEACHER, burn_in="recommended"),
    "fixed_threshold": Row("recommended", {"model.pseudo_threshold": 0.8, "selection": None}, burn_in="recommended"),
}
# Harder tests of the label-free choice: published methods, and settings that are far off.
DECLINING = {
    "mean_teacher_chosen": Row("mean_teacher", _CHOSEN, burn_in="source_only"),
    "cctf_chosen": Row("cctf", _CHOSEN, burn_in="cctf"),
    "threshold_0.1": Row("recommended", {"model.pseudo_threshold": 0.1, **CURVE}, burn_in="recommended"),
    "threshold_0.99": Row("recommended", {"model.pseudo_threshold": 0.99, **CURVE}, burn_in="recommended"),
    "rate_0.01": Row("recommended", {"optim_wrapper.optimizer.lr": 0.01, **CURVE}, burn_in="recommended"),
}
ROWS = {
    **METHODS,
    **ABLATIONS,
    **DECLINING,
    "cctf_fp32_stock": Row("cctf", {"model.precision": "fp32", "detector.type": "FasterRCNN"}, 3),
}


def runs(args: argparse.Namespace, rows: Sequence[str], seeds: int | None = None) -> Iterator[tuple]:
    """Yields each run's row, pair, seed, folder and results."""
    for name in args.rows or rows:
        row = ROWS[name]
        for seed in args.seeds or range(seeds or row.seeds):
            for pair in args.pairs or PAIRS:
                folder = args.work_dir / args.schedule / pair
                bases = [f"benchmarks/{pair}", f"methods/{row.method}", f"runtime/detection_{args.schedule}"]
                burn_in = str(folder / f"{row.burn_in or name}_{seed}_burn_in")
                options = {**row.changes, "randomness.seed": seed, "stages.burn_in.work_dir": burn_in}
                run = folder / f"{name}_{seed}"
                yield name, pair, seed, run, train(["detectors/faster-rcnn_r18", *bases], args.data, run, options)


def scores(args: argparse.Namespace, rows: Sequence[str], seeds: int | None = None) -> Iterator[Cell]:
    """On one pair, by class. On several, with their mean and the mean share of the gap to the oracle that is closed."""
    found: dict[tuple[str, int], dict[str, float]] = {}
    for name, pair, seed, _, results in runs(args, rows, seeds):
        found.setdefault((name, seed), {})[pair] = results["metrics"]["AP50"]
        if len(args.pairs or PAIRS) == 1:
            yield from ((name, key, value) for key, value in results["metrics"].items())
    if len(args.pairs or PAIRS) == 1:
        return
    low, high = ([found[key] for key in found if key[0] == name] for name in ("source_only_plain", "oracle"))
    for (name, _), by_pair in found.items():
        yield from ((name, pair, score) for pair, score in by_pair.items())
        yield name, "mean", statistics.mean(by_pair.values())
        if low and high:
            ends = {pair: [statistics.mean(run[pair] for run in end) for end in (low, high)] for pair in by_pair}
            shares = [(by_pair[pair] - start) / (end - start) for pair, (start, end) in ends.items()]
            yield name, "gap closed, %", 100 * statistics.mean(shares)


def selection(args: argparse.Namespace) -> Iterator[Cell]:
    for name, pair, _, folder, results in runs(args, ["recommended", *DECLINING]):
        curve = [results["stages"]["burn_in"]["metrics"]["AP50"], *logged_curves(folder / "adapt")["AP50"][1]]
        found = {"burn-in": curve[0], "last": curve[-1], "chosen": results["metrics"]["AP50"], "best": max(curve)}
        yield from ((f"{name}, {pair}", column, score) for column, score in found.items())


TABLES = {
    "detection": lambda args: scores(args, list(METHODS)),
    "detection-ablation": lambda args: scores(args, ["recommended", *ABLATIONS], seeds=1),
    "selection": selection,
}
