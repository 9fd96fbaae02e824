"""The checks that every format shares."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from mmda.data.annotations import Annotations, Box, Record
from mmda.data.images import Header
from mmda.data.images.listing import some_of
from mmda.data.locate import locate_images
from mmda.data.orientation import turn_labels_upright
from mmda.errors import InputError


def check(annotations: Annotations, orientation: str | None = None) -> None:
    """Find the image files, compare the labels with them, and clip the boxes to them."""
    if not annotations.records and not annotations.problems:
        annotations.problems.append(f"{annotations.origin}: no images")
    locate_images(annotations)
    _merge_spellings(annotations)
    repeats = Counter(record.path for record in annotations.records)
    annotations.problems += [f"{path}: duplicate, listed {n} times" for path, n in repeats.items() if n > 1]
    readable: list[tuple[Record, Header]] = []
    for record in annotations.records:
        with annotations.noting_problems(record.path):
            readable.append((record, _checked_header(record, annotations)))
    turn_labels_upright(readable, annotations, orientation)

    left_out: Counter[str] = Counter()
    for record, _ in readable:
        record.boxes = list(_usable_boxes(record, annotations, left_out))
        _check_points(record, annotations)
    annotations.notes += [f"left out {count} {kind} box(es)" for kind, count in left_out.items()]
    _check_not_emptied(annotations)
    annotations.headers = {record.path: header for record, header in readable}


def _merge_spellings(annotations: Annotations) -> None:
    """Names that differ only in letter case, width or a final full stop are one class, under its commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for name in annotations.classes:
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    if len(spellings) == len(annotations.classes):
        return
    uses = Counter(
        str(found[0])
        for record in annotations.records
        for found in (*record.boxes, *record.points, *(record.class_counts or {}).items())
    )
    usual = {name: max(group, key=uses.__getitem__) for group in spellings.values() for name in group}
    annotations.notes += [f"read the class {name!r} as {new!r}" for name, new in usual.items() if name != new]
    annotations.classes = list(dict.fromkeys(usual.values()))
    for record in annotations.records:
        record.boxes = [box._replace(name=usual[box.name]) for box in record.boxes]
        record.points = [point._replace(name=usual.get(point.name, "")) for point in record.points]
        if parts := record.class_counts:
            record.class_counts = dict.fromkeys(map(usual.__getitem__, parts), 0)
            for name, count in parts.items():
                record.class_counts[usual[name]] += count


def _checked_header(record: Record, annotations: Annotations) -> Header:
    header = annotations.reader.header(record.path)
    if record.size and record.size not in (header.size, header.stored_size):
        sizes = (f"{width} x {height}" for width, height in (record.size, header.size))
        raise ValueError("the labels give its size as {}, but it is {}".format(*sizes))
    return header


def _check_not_emptied(annotations: Annotations) -> None:
    """Labels may mark only empty images. But no objects at all, after some were dropped, means a misreading."""
    if annotations.format == "folder" or any(r.objects or r.count is not None for r in annotations.records):
        return
    reasons = [note for note in annotations.notes if note.startswith("left out")]
    reasons += ["all boxes are marked as ignored"] * any(record.boxes for record in annotations.records)
    if reasons and not annotations.problems:
        annotations.problems.append(f"{annotations.origin}: no objects ({'; '.join(reasons)})")


def _check_points(record: Record, annotations: Annotations) -> None:
    assert record.size
    width, height = record.size
    if outside := [
        f"({x:g}, {y:g})" for _, x, y, _ in record.points if not (-1 <= x <= width + 1 and -1 <= y <= height + 1)
    ]:
        annotations.problems.append(f"{record.path}: the point(s) {some_of(outside)} are outside {width} x {height}")


def apply_score_cut(annotations: Annotations, min_score: float | None) -> None:
    """Leave out the boxes that score under ``min_score``. With no cut, note that they are not labels yet."""
    scores = [box.score for record in annotations.records for box in record.boxes if box.score is not None]
    scores += [point.score for record in annotations.records for point in record.points if point.score is not None]
    if min_score is not None:
        if not 0 <= min_score <= 1:
            raise InputError(f"--min-score must be between 0 and 1, not {min_score}.")
        for record in annotations.records:
            record.boxes = [box for box in record.boxes if box.score is None or box.score >= min_score]
            record.points = [point for point in record.points if point.score is None or point.score >= min_score]
        if scores:
            below = sum(score < min_score for score in scores)
            annotations.notes.append(f"left out {below} of {len(scores)} scored object(s), which are under {min_score}")
    elif scores and min(scores) < 1:
        annotations.needs_cut = (
            f"{len(scores)} object(s) are a model's predictions, with scores from {min(scores):g} to {max(scores):g}. "
            "To use them as labels, give a cut with --min-score (options.min_score in a config)"
        )
        annotations.notes.append(annotations.needs_cut)


def _usable_boxes(record: Record, annotations: Annotations, left_out: Counter[str]) -> Iterator[Box]:
    assert record.size
    width, height = record.size
    seen = set()
    for box in record.boxes:
        name, x1, y1, x2, y2, ignore, score = box
        if not (math.isfinite(x1 + y1 + x2 + y2) and x1 <= x2 and y1 <= y2):
            annotations.problems.append(f"{record.path}: the {name} box {box[1:5]} has a negative or undefined size")
        elif x1 > width or y1 > height or x2 < 0 or y2 < 0:
            annotations.problems.append(f"{record.path}: the {name} box {box[1:5]} is outside {width} x {height}")
        elif min(x2, width) == max(x1, 0) or min(y2, height) == max(y1, 0):
            left_out["zero-area"] += 1
        elif box in seen:
            left_out["duplicate"] += 1
        else:
            seen.add(box)
            yield Box(name, max(x1, 0), max(y1, 0), min(x2, width), min(y2, height), ignore, score)


def check_columns_taken(columns: Mapping[str, str] | None, datasets: Iterable[Annotations]) -> None:
    """One ``columns`` serves all of a run's tables, so each of its headers must have been found in at least one."""
    taken = {header.casefold() for dataset in datasets for header in dataset.columns}
    for role, headers in (columns or {}).items():
        if missing := [name for name in str(headers).split(",") if name.strip().casefold() not in taken]:
            raise InputError(f"--columns names {missing[0]!r} as {role}, but no table has or needs that column.")
