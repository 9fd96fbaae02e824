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
    _require_fractions(values[:4])
    return Line(names[f"{label:.0f}"] if names else f"{label:.0f}", values, where)


def boxes_of(lines: Sequence[Line], keypoint_values: int | None, annotations: Annotations) -> list[Box | None]:
    """A box for each line, or ``None`` for a bad one. What further numbers mean is decided from all lines together.

    ``keypoint_values`` is how many of them are keypoints: 0 for outlines, and ``None`` if nothing says.
    """
    long = [line.values for line in lines if len(line.values) > 5]
    has_outlines = bool(long) and not keypoint_values
    if keypoint_values is None and long and len(set(map(len, long))) == 1:
        extra = len(long[0]) - 4
        if extra == 2 and all(values[5] % 1 == 0 for values in long) and (long[1:] or long[0][5] > 1):
            has_outlines = False  # They are a score and a track's id.
        elif extra % 3 < 2 and all(set(values[6::3]) <= {0, 1, 2} for values in long):
            has_outlines, keypoint_values = False, extra // 3 * 3
        elif any(all(_could_be_keypoints(values, width) for values in long) for width in (2, 3)):
            annotations.problems.append(
                f"{annotations.origin}: the numbers after each box could be keypoints or part of an outline. Put "
                "kpt_shape in a data.yaml for keypoints, or set options.keypoints=0 for outlines."
            )
    ends = [_end_of_shape(line.values, has_outlines, keypoint_values or 0) for line in lines]
    # CVAT and trackers add an id where others add a score.
    has_ids = all(line.values[end] % 1 == 0 for line, end in zip(lines, ends, strict=True) if len(line.values) > end)
    boxes: list[Box | None] = [None] * len(lines)
    for index, ((name, values, where), end) in enumerate(zip(lines, ends, strict=True)):
        with annotations.noting_problems(where):
            score = score_of(values[end]) if len(values) > end and not has_ids else None
            if has_outlines and end > 4:
                _require_fractions(values[:end])
                boxes[index] = Box.around(name, zip(values[:end:2], values[1:end:2], strict=True), score=score)
            else:
                x, y, width, height = values[:4]
                boxes[index] = Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, score=score)
    return boxes


def _require_fractions(coordinates: list[float]) -> None:
    if max(coordinates) > 1.5:
        raise ValueError(f"{max(coordinates):g} looks like pixels, but YOLO takes fractions of the image's size")


def _end_of_shape(values: list[float], has_outlines: bool, keypoint_values: int) -> int:
    return len(values) // 2 * 2 if has_outlines else 4 + keypoint_values


def _could_be_keypoints(values: list[float], width_of_each: int) -> bool:
    """True if the first four numbers are a box within the image, and the rest are points in or near that box."""
    x, y, width, height = values[:4]
    if len(values) == 8 and all(abs(values[i] + values[i + 4] - values[i + 2] - values[i + 6]) < 2e-3 for i in (0, 1)):
        return False  # The corners of an oriented box.
    points = [point for point in zip(values[4::width_of_each], values[5::width_of_each], strict=False) if any(point)]
    fits = abs(x - 0.5) + width / 2 <= 0.501 and abs(y - 0.5) + height / 2 <= 0.501
    return fits and all(abs(a - x) <= 0.6 * width and abs(b - y) <= 0.6 * height for a, b in points)
