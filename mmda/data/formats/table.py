"""A table of images and their counts."""

import csv
import io
import math
import re
from pathlib import Path

from mmda.data.annotations import Annotations, Record
from mmda.data.formats.text import image_path, read_text
from mmda.data.images import IMAGE_SUFFIXES
from mmda.errors import InputError

_IMAGE_HEADERS = {"image", "images", "img", "file", "filename", "path", "image name", "file name", "image path"}
_COUNT_HEADERS = {"count", "counts", "value", "label"}
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]


def read(path: Path) -> Annotations:
    """Columns ``image`` and ``count``, in any order among others; or, with no such header, just those two columns.

    Commas, semicolons or tabs may separate them. Blank rows and rows above the table are skipped.
    """
    text = read_text(path)
    for delimiter in "\t;,":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        if table := _with_header(rows, path) or _without_header(rows):
            return _read_rows(path, *table, delimiter)
    raise InputError(f"{path}: expected the columns 'image' and 'count', or two columns and no header.")


def _with_header(rows: list[Row], path: Path) -> tuple[list[Row], int, int, int] | None:
    for position, (line, cells) in enumerate(rows):
        names = [re.sub(r"[\s_-]+", " ", cell.casefold()) for cell in cells]
        images, counts = (
            [i for i, name in enumerate(names) if name in ({best} & set(names) or others)]
            for best, others in (("image", _IMAGE_HEADERS), ("count", _COUNT_HEADERS))
        )
        if images and counts:
            if len(images) > 1 or len(counts) > 1:
                raise InputError(f"{path}, line {line}: more than one column could be 'image' or 'count': {cells}")
            return rows[position + 1 :], images[0], counts[0], len(cells)
    return None


def _without_header(rows: list[Row]) -> tuple[list[Row], int, int, int] | None:
    # Names usually have an ending, which tells the first row from a title. If none has, the first number does.
    named = [any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells) for _, cells in rows]
    starts = named if any(named) else [len(cells) > 1 and cells[1][:1].isdigit() for _, cells in rows]
    if not any(starts):
        return None
    rows = rows[starts.index(True) :]
    first = rows[0][1]
    if len(first) < 2 or any(first[2:]):
        return None
    image = int(first[1].lower().endswith(IMAGE_SUFFIXES))
    return rows, image, 1 - image, 2


def _read_rows(path: Path, rows: list[Row], image: int, count: int, width: int, delimiter: str) -> Annotations:
    annotations = Annotations(path)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    # Comma files have decimal points. Others may come from any locale, so a sign must show itself to be decimal.
    decimal = {
        sign for _, cells in rows for sign in ".," if sign in cells[count] and not _GROUPED.fullmatch(cells[count])
    }
    decimal |= {"."} if delimiter == "," else set()
    for line, cells in rows:
        with annotations.noting_problems(f"{path}, line {line}"):
            if any(cells[width:]):
                raise ValueError(f"more cells than the table has columns: {cells}")
            if not cells[image]:
                raise ValueError("no image name")
            number = _number(cells[count], decimal)
            annotations.records.append(Record(image_path(path.parent, cells[image]), count=number))
    return annotations


def _number(cell: str, decimal_signs: set[str]) -> float:
    if _GROUPED.fullmatch(cell) and cell[-4] not in decimal_signs:
        raise ValueError(f"{cell!r} could be thousands or a fraction; write it without a separator, or add a decimal")
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"the count {cell!r} is not a number")
    return number
