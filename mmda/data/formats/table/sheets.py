"""The rows of a text table or a workbook."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mmda.data.formats.text import read_text
from mmda.errors import InputError

_MAX_WORKBOOK_BYTES = 512 * 2**20
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class Sheet(NamedTuple):
    rows: list[Row]
    """Without the blank ones."""
    has_decimal_points: bool
    """False for a file that may come from any locale."""
    name: str = ""


def text_sheets(path: Path) -> Iterator[Sheet]:
    """The file as tabs, semicolons and commas would each divide it."""
    text = read_text(path)
    for delimiter in "\t;,":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        yield Sheet(rows, delimiter == ",")


def workbook_sheets(path: Path) -> list[Sheet]:
    import openpyxl

    sheets = []
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_WORKBOOK_BYTES:
                raise ValueError(f"unpacked, it is over the limit of {_MAX_WORKBOOK_BYTES >> 20} MiB")
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the table short.
                texts = (["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values)
                sheets.append(Sheet([row for row in enumerate(texts, start=1) if any(row[1])], True, sheet.title))
    except Exception as error:  # A damaged archive can fail in any way.
        raise InputError(f"{path}: unreadable workbook ({error})") from None
    return sheets


def decimal_signs(cells: Iterator[str], sheet: Sheet) -> set[str]:
    """In a file from any locale, a sign must show itself to be decimal, since ``1.234`` may be thousands."""
    shown = {sign for cell in cells for sign in ".," if sign in cell and not _GROUPED.fullmatch(cell)}
    return shown | {"."} if sheet.has_decimal_points else shown


def number(cell: str, what: str, signs: set[str]) -> float:
    if _GROUPED.fullmatch(cell) and cell[-4] not in signs:
        raise ValueError(f"{cell!r} could be thousands or a fraction; write it without a separator, or add a decimal")
    if not is_number(cell):
        raise ValueError(f"the {what} {cell!r} is not a number")
    return float(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    try:
        return "_" not in cell and math.isfinite(float(cell.replace(",", ".")))
    except ValueError:
        return False
