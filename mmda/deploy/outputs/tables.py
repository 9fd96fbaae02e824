"""Counts, points and boxes as CSV."""

import csv
import io
import json
import math
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mmda.deploy.prediction import ClassCount, Prediction

_FORMULA_STARTS = tuple("=+-@\t\r ")
_OWN_COLUMNS = ("image", "frame", "count", "low", "high", "unfamiliar")

Row = dict[str, Any]


def rounded(count: float) -> float:
    """To a tenth, or to three digits if that is finer, since a counter may have learnt some small quantity."""
    if not count or not math.isfinite(count):
        return count
    return round(count, min(max(2 - math.floor(math.log10(abs(count))), 1), 6))


def count_rows(predictions: Mapping[str, Prediction], classes: Sequence[str], intervals: bool) -> list[Row]:
    """A row for each image: its count, then each class's if there are several. A detector's count is of its boxes.

    The column ``unfamiliar`` comes with ``intervals``, and whenever an image is flagged.
    """
    has_flags = intervals or any(prediction.is_unfamiliar for prediction in predictions.values())
    rows = []
    for image, prediction in predictions.items():
        total, parts = ClassCount(prediction.count or 0.0, prediction.interval), prediction.by_class or {}
        if prediction.detections is not None:
            found = Counter(detection.name for detection in prediction.detections)
            total, parts = ClassCount(found.total()), {name: ClassCount(found[name]) for name in classes}
        row = _place(image, prediction) | _count_cells(total, ("count", "low", "high"), intervals)
        for name, part in parts.items() if len(parts) > 1 else ():
            column = f"class {name}" if name.casefold() in _OWN_COLUMNS else name
            row |= _count_cells(part, (column, f"{column} low", f"{column} high"), intervals)
        rows.append(row | (dict(unfamiliar=prediction.is_unfamiliar) if has_flags else {}))
    return rows


def counts_text(predictions: Mapping[str, Prediction], classes: Sequence[str], intervals: bool) -> str:
    return table_text(count_rows(predictions, classes, intervals))


def counts_json(predictions: Mapping[str, Prediction], classes: Sequence[str], intervals: bool) -> str:
    return json.dumps(count_rows(predictions, classes, intervals), indent=1)


def blank_counts_text(predictions: Mapping[str, Prediction]) -> str:
    """A table to fill in, with a row for each image and class. A model's count stands beside it, as ``estimate``."""
    rows: list[Row] = []
    for image, prediction in predictions.items():
        if len(parts := prediction.by_class or {}) > 1:
            rows += [{"image": image, "class": c, "count": "", "estimate": rounded(n)} for c, (n, _) in parts.items()]
        else:
            estimate = {} if prediction.count is None else dict(estimate=rounded(prediction.count))
            rows.append(dict(image=image, count="", **estimate))
    return table_text(rows)


def boxes_text(predictions: Mapping[str, Prediction], scored: bool = True) -> str:
    """A row for each box, and one with empty cells for an image that has none."""
    columns = ["xmin", "ymin", "xmax", "ymax", "class", *["score"] * scored]
    cells = {
        image: [(*(round(value, 2) for value in box), name, round(score, 5)) for name, score, box in p.detections or ()]
        for image, p in predictions.items()
    }
    return _objects_text(predictions, columns, cells)


def points_text(predictions: Mapping[str, Prediction]) -> str:
    """A row for each point or box centre, and one with empty cells for an image that has none."""
    cells = {}
    for image, found in predictions.items():
        centres = [(name, (x1 + x2) / 2, (y1 + y2) / 2) for name, _, (x1, y1, x2, y2) in found.detections or ()]
        cells[image] = [(round(x, 2), round(y, 2), name) for name, x, y in (*(found.points or ()), *centres)]
    return _objects_text(predictions, ["x", "y", "class"], cells)


def table_text(rows: Sequence[Row]) -> str:
    """The columns are the rows' keys. No text in it is one that a spreadsheet would take for a formula."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = sorted(keys, key=lambda key: (key != "image", key != "frame"))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_cell(column) for column in columns)
    writer.writerows([_cell(row.get(column, ""), column == "image") for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object, is_path: bool = False) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"./{value}" if is_path else f" {value}"  # Readers trim the space.
    return value


def _place(image: str, prediction: Prediction) -> Row:
    """A frame that was not saved as an image is named ``VIDEO/frame_N.jpg``. A table names its video instead."""
    if prediction.frame is None:
        return dict(image=image)
    return dict(image=posixpath.dirname(image), frame=prediction.frame)


def _count_cells(count: ClassCount, columns: Sequence[str], intervals: bool) -> Row:
    values = [count.objects, *(count.interval if intervals and count.interval else ())]
    return dict(zip(columns, map(rounded, values), strict=False))


def _objects_text(
    predictions: Mapping[str, Prediction], columns: Sequence[str], cells: Mapping[str, Iterable[Sequence]]
) -> str:
    return table_text(
        [
            _place(image, prediction) | dict(zip(columns, row, strict=False))
            for image, prediction in predictions.items()
            for row in cells[image] or [[""] * len(columns)]
        ]
    )
