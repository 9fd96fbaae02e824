"""The accuracy tables of the docs. Finished runs are kept, so a stopped command goes on where it was.

python benchmarks/accuracy.py counting --data DATA
python benchmarks/accuracy.py detection --data DATA
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmda.engine.config import config_text, parse_config
from mmda.engine.stages import StagedRunner

Cell = tuple[str, str, float]
"""A row, a column and one measurement."""

COUNTING_PAIRS = ("count_simulated2fluorescence", "count_fluorescence2stained", "count_raabin2bccd")
COUNTING_METHODS = ("label_mean", "count_source_only", "fine_tune", "dann", "adda", "label_gap", "count_oracle")
# For each row: the method, and what it changes.
DETECTION_ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "source_only": ("source_only", {}),
    "cctf": ("cctf", {}),
    "mean_teacher": ("mean_teacher", {}),
    "oracle": ("oracle", {}),
    "source_only_plain": ("source_only", {"model.views.sup.steps.strong": None}),
    "cctf_fp32_stock": ("cctf", {"model.precision": "fp32", "detector.type": "FasterRCNN"}),
}


def train(bases: list[str], data: Path, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    cfg = parse_config(config_text(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases])))
    root = data / Path(cfg.data_root).name
    cfg.merge_from_dict(dict(options, data_root=str(root.absolute()), work_dir=str(folder), resume=True))
    return StagedRunner(cfg, quiet=True).train()


def counting(args: argparse.Namespace) -> Iterator[Cell]:
    """One model of each method for each pair. Only the last stage is repeated, for each k and label draw."""
    for pair in args.pairs or COUNTING_PAIRS:
        for method in args.rows or COUNTING_METHODS:
            folder, column = args.work_dir / pair, pair.removeprefix("count_")
            bases = ["regressors/r18", f"benchmarks/{pair}", f"methods/{method}", "runtime/counting_laptop"]
            shared = {}
            if method != "label_mean":
                owner = method if method in ("adda", "count_oracle") else "source"
                shared["stages.pretrain.work_dir"] = str(folder / f"{owner}_pretrain")
            if method in ("dann", "adda", "label_gap"):
                shared["stages.adapt.work_dir"] = str(folder / f"{method}_adapt")
            if method.startswith("count_"):
                results = train(bases, args.data, folder / method, dict(shared, k=None))
                yield method.removeprefix("count_"), column, results["metrics"]["MSE"]
                continue
            for k in args.k:
                for draw in range(args.repeats):
                    results = train(
                        bases, args.data, folder / f"{method}_{k}_{draw}", dict(shared, k=k, label_draw=draw)
                    )
                    yield f"{method}, k = {k}", column, results["metrics"]["MSE"]
            if method in ("dann", "adda"):
                yield f"{method}, no labels", column, results["stages"]["adapt"]["metrics"]["MSE"]


def detection(args: argparse.Namespace) -> Iterator[Cell]:
    for pair in args.pairs or ["pbc2bccd"]:
        for row in args.rows or DETECTION_ROWS:
            method, options = DETECTION_ROWS[row]
            bases = ["detectors/faster-rcnn_r18", f"benchmarks/{pair}", f"methods/{method}", "runtime/detection_laptop"]
            for seed in range(args.first_seed, args.first_seed + args.repeats):
                results = train(
                    bases, args.data, args.work_dir / pair / f"{row}_{seed}", {**options, "randomness.seed": seed}
                )
                yield from ((row, f"{pair} {name}", score) for name, score in results["metrics"].items())


def table(cells: list[Cell]) -> str:
    values = defaultdict(list)
    for row, column, value in cells:
        values[row, column].append(value)
    rows, columns = dict.fromkeys(row for row, _ in values), dict.fromkeys(column for _, column in values)

    def text(found: list[float]) -> str:
        spread = f" ± {statistics.stdev(found):.1f}" if len(found) > 1 else ""
        return f"{statistics.mean(found):.1f}{spread}"

    lines = [
        ["", *columns],
        ["---"] * (len(columns) + 1),
        *([row, *(text(values[row, c]) for c in columns)] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["counting", "detection"])
    parser.add_argument("--data", type=Path, default="data", help="the folder that holds blood/, nuclei/ or cells/")
    parser.add_argument("--work-dir", type=Path, default="work_dirs/accuracy")
    parser.add_argument("--pairs", nargs="+", help="names in configs/_base_/benchmarks")
    parser.add_argument("--rows", nargs="+", help="only these methods")
    parser.add_argument("--repeats", type=int, default=3, help="seeds for detection, label draws for counting")
    parser.add_argument("--first-seed", type=int, default=0, help="for detection, to share seeds between processes")
    parser.add_argument("--k", type=int, nargs="+", default=[10, 50], help="for counting; a longer list is Figure 6")
    args = parser.parse_args()
    print(table(list(counting(args) if args.task == "counting" else detection(args))))


if __name__ == "__main__":
    main()
