"""Counts and boxes as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from mmda.deploy.prediction import Prediction

_FORMULA_STARTS = tuple("=+-@\t\r ")


def counts_text(predictions: Mapping[str, Prediction], intervals: bool) -> str:
    rows = {name: [p.count, *(p.interval if intervals and p.interval else ())] for name, p in predictions.items()}
    columns = ["count", "low", "high"] if intervals else ["count"]
    return table_text(columns, ((name, [f"{value:.6g}" for value in row]) for name, row in rows.items()))


def boxes_text(predictions: Mapping[str, Prediction]) -> str:
    """A row for each box, and one with empty cells for an image that has none."""
    rows: list[tuple[str, list[str]]] = []
    for image, prediction in predictions.items():
        for name, score, box in prediction.detections or ():
            # A leading space keeps a spreadsheet from taking the name for a formula, and readers trim it.
            label = f" {name}" if name.startswith(_FORMULA_STARTS) else name
            rows.append((image, [*(f"{value:.2f}" for value in box), label, f"{score:.5f}"]))
        rows += [] if prediction.detections else [(image, [""] * 6)]
    return table_text(["xmin", "ymin", "xmax", "ymax", "class", "score"], rows)


def table_text(columns: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    """``rows`` are an image's name and its other cells."""
    text = io.StringIO()
    # "./" keeps a name a path, and keeps a spreadsheet from taking it for a formula.
    cells = [(f"./{name}" if name.startswith(_FORMULA_STARTS) else name, *row) for name, row in rows]
    csv.writer(text, lineterminator="\n").writerows([("image", *columns), *cells])
    return text.getvalue()
