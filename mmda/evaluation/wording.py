"""Scores in plain words and as tables, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from mmda.evaluation.result import Evaluation

Table = list[list[str]]

NAMES = {
    "AP50": "AP50",
    "AP": "AP at IoU 0.5:0.95",
    "precision": "Precision: boxes that are right, %",
    "recall": "Recall: objects that are found, %",
    "F1": "F1",
    "MAE": "Mean absolute error",
    "RMSE": "Root mean squared error",
    "MSE": "Mean squared error",
    "bias": "Bias: mean of predicted minus true",
    "R2": "Share of variance explained (R²)",
    "mean_count": "Mean true count",
    "coverage": "90% intervals that hold the truth, %",
    "point_F1": "F1 of the points' places",
}
_CLASS_COLUMNS = dict(
    detect=dict(objects="Objects", cut="Cut", AP50="AP50", AP="AP", precision="Precision", recall="Recall", F1="F1"),
    count=dict(objects="Objects", MAE="Mean absolute error", bias="Bias", coverage="Intervals that hold, %"),
)


def headline(evaluation: Evaluation) -> str:
    """Such as "Finds 9 in 10 objects; 1 box in 12 is false." or "Typically off by 6, on a mean count of 52."."""
    metrics = evaluation.metrics
    if evaluation.task == "count":
        return typical_error(metrics["MAE"] or 0, metrics["mean_count"] or 0)
    names = [name for name, own in evaluation.classes.items() if own["objects"]]
    objects = f"objects of the class {names[0]}" if len(names) == 1 else "objects"
    if (precision := metrics["precision"]) is None:
        return f"Finds no {objects}: no box reaches its cut."
    found = f"Finds {_share(metrics['recall'] or 0)} {objects}"
    if precision in (0, 100):
        return f"{found}; {'no' if precision else 'every'} box is false."
    if precision < 55:
        return f"{found}; {_share(100 - precision)} boxes are false."
    return f"{found}; 1 box in {100 / (100 - precision):.0f} is false."


def typical_error(error: float, mean_count: float) -> str:
    return f"Typically off by {_short(error)} an image, on a mean count of {_short(mean_count)}."


def number(value: float | None, metric: str = "") -> str:
    if value is None:
        return "-"
    if metric == "objects":
        return f"{value:.10g}"
    is_small = abs(value) < 1 and metric in ("MAE", "RMSE", "MSE", "bias", "mean_count")
    return f"{value:.2f}" if is_small or metric in ("cut", "R2") else f"{value:.1f}"


def with_interval(values: Mapping[str, Any], intervals: Mapping[str, Any], metric: str) -> str:
    text = number(values.get(metric), metric)
    # Resampling cannot move a perfect score, which does not make it certain.
    if metric not in intervals or metric == "mean_count" or len(set(intervals[metric])) == 1:
        return text
    return "{} ({} to {})".format(text, *(number(end, metric) for end in intervals[metric]))


def metric_table(evaluations: Mapping[str, Evaluation]) -> Table:
    """A row for each metric, and a column for each of ``evaluations`` by its title."""
    return [["", *evaluations]] + [
        [NAMES[metric], *(with_interval(one.metrics, one.intervals, metric) for one in evaluations.values())]
        for metric in [*evaluations.values()][-1].metrics
    ]


def class_table(evaluation: Evaluation) -> Table:
    """A row for each class. Only the first score has its interval, to keep the table narrow."""
    columns = _CLASS_COLUMNS[evaluation.task]
    columns = {key: title for key, title in columns.items() if any(key in own for own in evaluation.classes.values())}
    rows = [["Class", *columns.values()]]
    for name, own in evaluation.classes.items():
        intervals = {key: ends for key, ends in own["intervals"].items() if key in ("AP50", "MAE")}
        rows.append([name, *(with_interval(own, intervals, key) for key in columns)])
    return rows


def confusion_table(evaluation: Evaluation) -> Table:
    assert evaluation.confusion
    names, matrix = evaluation.confusion["classes"], evaluation.confusion["matrix"]
    rows = [[name, *map(str, row)] for name, row in zip([*names, "(nothing there)"], matrix, strict=True)]
    rows[-1][-1] = ""
    return [["True, and predicted as", *names, "(missed)"], *rows]


def as_text(evaluation: Evaluation) -> str:
    tables = [metric_table({f"On {evaluation.images} image(s), with 95% intervals": evaluation})]
    tables += [class_table(evaluation)] if evaluation.classes else []
    tables += [confusion_table(evaluation)] if evaluation.confusion else []
    return "\n\n".join([headline(evaluation), *map(_aligned, tables), *evaluation.notes])


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _share(percent: float) -> str:
    """Tenths, unless that would round to none or to all."""
    if percent in (0, 100):
        return "all" if percent else "none of the"
    return f"{percent / 10:.0f} in 10" if 5 < percent < 94 else f"{min(max(percent, 1), 99):.0f} in 100"


def _short(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"
