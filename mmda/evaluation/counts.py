"""Scoring a counter."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from mmda.data.annotations import Record, narrowed
from mmda.deploy.prediction import ClassCount, Prediction
from mmda.evaluation.result import RESAMPLES, Evaluation, bootstrap, part_of


def score_counts(
    predictions: Sequence[Prediction],
    records: Sequence[Record],
    radius: float | None = None,
    resamples: int = RESAMPLES,
    counted: Sequence[str] = (),
) -> Evaluation:
    """Counts are rounded first if every label is a whole number, as in training's own scores.

    Points are scored too if the labels say where the objects are. A point is right within a box's radius of its centre,
    or within ``radius`` pixels of a true point. Only the classes that the model has ``counted`` are scored.
    """
    records, others = narrowed(records, counted)
    notes = [f"The model does not count {', '.join(others)}, so those labels are not scored."] if others else []
    if crowded := sum(any(box.ignore for box in record.boxes) for record in records):
        notes.append(f"{crowded} image(s) have ignored boxes. The model counts what is in them, and the labels do not.")
    totals = [ClassCount(prediction.count or 0, prediction.interval) for prediction in predictions]
    columns: dict[str | None, np.ndarray] = {None: _columns([record.objects for record in records], totals)}
    parts, names = list(map(_class_counts, records)), list(predictions[0].by_class or ())
    # An image with only a total says nothing about any one class.
    is_split = np.isclose([sum(part.values()) for part in parts], [record.objects for record in records])
    for name in names if len(names) > 1 else ():
        if any(name.casefold() in part for part in compress(parts, is_split)):
            found = [(prediction.by_class or {})[name] for prediction in predictions]
            columns[name] = _columns([part.get(name.casefold(), 0) for part in parts], found)
        else:
            notes.append(f"The test labels have no count of {name}, so it is scored only as part of the total.")
    tallies = _point_tallies(predictions, records, radius)

    def measure(weights: np.ndarray) -> dict[tuple[str | None, str], float]:
        scores = {
            (name, key): value
            for name, own in columns.items()
            for key, value in _metrics(own, weights if name is None else weights * is_split).items()
        }
        if tallies is not None:
            right, false, missed = weights @ tallies
            scores[None, "point_F1"] = 200 * right / (2 * right + false + missed)
        return scores

    values, intervals = bootstrap(measure, len(records), resamples)
    if flagged := sum(prediction.is_unfamiliar for prediction in predictions):
        notes.append(f"{flagged} of the {len(records)} images are unlike those that the model was trained on.")
    classes = {
        name: dict(objects=float(own[0] @ is_split), **part_of(values, name), intervals=part_of(intervals, name))
        for name, own in columns.items()
        if name is not None
    }
    return Evaluation("count", len(records), part_of(values, None), part_of(intervals, None), classes, notes=notes)


def _columns(truth: Sequence[float], counted: Sequence[ClassCount]) -> np.ndarray:
    """``(4, N)``: the truth, the prediction, and its interval or NaN."""
    columns = np.array(
        [(true, n, *(interval or [np.nan] * 2)) for true, (n, interval) in zip(truth, counted, strict=True)]
    ).T
    if np.all(columns[0] % 1 == 0):
        columns[1] = columns[1].round()
    return columns


def _metrics(columns: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    (truth, predicted, low, high), shares = columns, weights / weights.sum()
    errors, mean = predicted - truth, shares @ truth
    mse, variance = shares @ errors**2, shares @ (truth - mean) ** 2
    scores = dict(MAE=shares @ abs(errors), RMSE=mse**0.5, MSE=mse, bias=shares @ errors)
    scores |= dict(R2=1 - mse / variance if variance > 1e-12 else np.nan, mean_count=mean)
    if not np.isnan(low).any():
        scores["coverage"] = 100 * shares @ ((low <= truth) & (truth <= high))
    return scores


def _class_counts(record: Record) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    for name, count in record.named_counts.items():
        counts[name.casefold()] += count
    return counts


def _point_tallies(
    predictions: Sequence[Prediction], records: Sequence[Record], radius: float | None
) -> np.ndarray | None:
    """``(N, 3)``: each image's right, false and missed points, in the one-to-one matching that has most right."""
    if any(p.points is None for p in predictions) or any(r.count or (r.points and not radius) for r in records):
        return None
    tallies = []
    for prediction, record in zip(predictions, records, strict=True):
        objects = [(point.x, point.y, radius) for point in record.points] + [
            ((x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1 + y2 - y1) / 4)
            for _, x1, y1, x2, y2, ignore, _ in record.boxes
            if not ignore
        ]
        found = [point[1:] for point in prediction.points or ()]
        right = _most_pairs(np.array(found, float), np.array(objects, float)) if found and objects else 0
        tallies.append((right, len(found) - right, len(objects) - right))
    return np.array(tallies)


def _most_pairs(points: np.ndarray, discs: np.ndarray) -> int:
    """How many of the ``discs``, which are rows of x, y and a radius, can each get one of the ``points`` inside it."""
    inside = KDTree(points).query_ball_point(discs[:, :2], discs[:, 2])
    columns, starts = np.concatenate(list(inside)).astype(int), np.cumsum([0, *map(len, inside)])
    graph = csr_matrix((np.ones(len(columns)), columns, starts), (len(discs), len(points)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())
