"""A YOLO line: a class, then a box or an outline, then perhaps keypoints, a score or a track's id."""

from collections.abc import Sequence
from typing import NamedTuple

from mmda.data.annotations import Annotations, Box
from mmda.data.formats.text import score_of


class Line(NamedTuple):
    name: str
    values: list[float]
    where: str


def parse_line(text: str, names: dict[str, str] | None, where: str) -> Line:
    label, *values = map(float, text.split())
    if label < 0 or label % 1 or (names is not None and f"{label:.0f}" not in names):
        raise ValueError(f"class {label:g} is not in 'names'")
    if len(values) < 4:
        raise ValueError(f"expected a class and 4 numbers, found {len(values)}")
    if max(values[:4]) > 1.5:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO takes fractions of the image's size")
    return Line(names[f"{label:.0f}"] if names else f"{label:.0f}", values, where)


def boxes_of(lines: Sequence[Line], has_keypoints: bool | None, annotations: Annotations) -> list[Box | None]:
    """A box for each line, or ``None`` for a bad one. What further numbers mean is decided from all lines together."""
    long = [line.values for line in lines if len(line.values) > 5]
    if has_keypoints is None and long and len(set(map(len, long))) == 1:
        has_keypoints = all(len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2} for values in long)
        if not has_keypoints and all(map(_could_be_keypoints, long)):
            annotations.problems.append(
                f"{annotations.origin}: the numbers after each box could be keypoints or part of an outline. Put "
                "kpt_shape in a data.yaml for keypoints, or set options.keypoints=False for outlines."
            )
    # CVAT and trackers add an id where others add a score.
    has_ids = all(line.values[-1] % 1 == 0 for line in lines if len(line.values) % 2)
    boxes: list[Box | None] = [None] * len(lines)
    for index, line in enumerate(lines):
        with annotations.noting_problems(line.where):
            boxes[index] = _box(line, bool(has_keypoints), has_ids)
    return boxes


def _could_be_keypoints(values: list[float]) -> bool:
    """True if the first four numbers are a box within the image, and the rest are points within that box."""
    x, y, width, height = values[:4]
    points = [point for point in zip(values[4::2], values[5::2], strict=False) if any(point)]
    fits = abs(x - 0.5) + width / 2 <= 0.501 and abs(y - 0.5) + height / 2 <= 0.501
    return fits and len(values) != 8 and all(abs(a - x) <= width / 2 and abs(b - y) <= height / 2 for a, b in points)


def _box(line: Line, has_keypoints: bool, has_ids: bool) -> Box:
    values = line.values
    has_extra = len(values) == 5 or (len(values) % 2 == 1 and not has_keypoints)
    score = score_of(values[-1]) if has_extra and not has_ids else None
    if len(values) > 5 and not has_keypoints:
        return Box.around(line.name, zip(values[::2], values[1::2], strict=False), score=score)
    x, y, width, height = values[:4]
    return Box(line.name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, score=score)
