"""A table of images and their counts, points or boxes, as text or as a workbook."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from mmda.data.annotations import Annotations, Box, Point, Record
from mmda.data.formats.table.columns import SHAPES, Table, find_table, image_name
from mmda.data.formats.table.sheets import Sheet, decimal_signs, number, text_sheets, workbook_sheets
from mmda.data.formats.text import class_name, image_path, is_set, score_of
from mmda.errors import InputError

_UNNAMED_CLASS = "object"


def read(path: Path, columns: Mapping[str, str] | None = None, sheet: str | None = None) -> Annotations:
    """A row is an image's count, its count of one class, or one object. A row with no position has no object.

    Args:
        columns: Headers by their role, such as ``dict(count="cells")``, for those that cannot be told by name.
        sheet: The sheet to read, of a workbook with several tables.
    """
    found_in, table = _table(path, columns or {}, sheet)
    annotations = Annotations(path, notes=[_description(table)])
    annotations.columns = [table.header[i] for i in (*table.columns.values(), *table.class_columns) if table.header]
    width = len(table.header) or len(table.columns)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in table.rows]
    numeric = [column for role, column in table.columns.items() if role not in ("image", "class", "folder", "ignore")]
    signs = decimal_signs((cells[i] for _, cells in rows for i in (*numeric, *table.class_columns)), found_in)
    to_number = partial(number, signs=signs)
    records: dict[object, Record] = {}
    for line, cells in rows:
        with annotations.noting_problems(f"{path}, line {line}"):
            if any(cells[width:]):
                raise ValueError(f"more cells than the table has columns: {cells}")
            row = {role: cells[column] for role, column in table.columns.items()}
            if not row["image"]:
                raise ValueError("no image name")
            image = image_path(Path(image_path(path.parent, row.get("folder", ""))), image_name(row["image"]))
            key = line if "class" not in row and ("count" in row or table.class_columns) else image
            record = records.get(key) or Record(image)
            if table.class_columns:
                _add_counts(record, {table.header[i]: to_number(cells[i], "count") for i in table.class_columns})
            elif "count" in row and "class" in row:
                _add_counts(record, {class_name(row["class"]): to_number(row["count"], "count")})
            elif "count" in row:
                record.count = to_number(row["count"], "count")
            else:
                _add_object(record, row, signs)
            records[key] = record
    annotations.records = list(records.values())
    if "BX" in annotations.columns and any(box.x1 % 1 for record in annotations.records for box in record.boxes):
        annotations.problems.append(
            f"{path}: ImageJ measured these boxes in units other than pixels. Remove the scale."
        )
    _mark_fractions(annotations)
    annotations.name_classes()
    return annotations


def _table(path: Path, columns: Mapping[str, str], name: str | None) -> tuple[Sheet, Table]:
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    found = []
    for sheet in workbook_sheets(path) if is_workbook else text_sheets(path):
        if name in (None, sheet.name) and (table := find_table(sheet.rows, columns, str(path))):
            found.append((sheet, table))
            if not is_workbook:
                break
    if len(found) > 1:
        names = [sheet.name for sheet, _ in found]
        raise InputError(f"{path} has a table on each of the sheets {names}. Keep one, or name it as options.sheet.")
    if not found:
        raise InputError(
            f"{path}: expected the columns 'image' and 'count'; 'image', 'x' and 'y'; or 'image', 'xmin', 'ymin', "
            "'xmax' and 'ymax'. Name other headers with --columns, such as --columns image=well count=cells."
        )
    return found[0]


def _description(table: Table) -> str:
    roles = [*table.columns.items(), *(("count", column) for column in table.class_columns)]
    taken = (f"{repr(table.header[i]) if table.header else f'column {i + 1}'} as {role}" for role, i in roles)
    return f"took {', '.join(taken)}"


def _add_counts(record: Record, counts: dict[str, float]) -> None:
    if repeated := counts.keys() & (record.class_counts or {}).keys():
        raise ValueError(f"a second count of {repeated.pop()!r} for this image")
    record.class_counts = (record.class_counts or {}) | counts
    record.count = sum(record.class_counts.values())


def _add_object(record: Record, row: dict[str, str], signs: set[str]) -> None:
    roles = next(roles for roles in SHAPES if row.keys() >= set(roles))
    if all(row[role].casefold() in ("", "nan", "na") for role in roles):
        return
    x, y, *rest = (number(row[role], role, signs) for role in roles)
    score = score_of(row.get("score", "").replace(",", "."))
    if not rest:
        record.points.append(Point(class_name(row["class"]) if "class" in row else "", x, y, score))
        return
    if "cx" in roles:
        x, y = x - rest[0] / 2, y - rest[1] / 2
    x2, y2 = rest if "x2" in roles else (x + rest[0], y + rest[1])
    if any((x, y, x2, y2)):  # DeepForest marks an empty image with a box of zeros.
        record.boxes.append(
            Box(class_name(row.get("class", _UNNAMED_CLASS)), x, y, x2, y2, is_set(row.get("ignore")), score)
        )


def _mark_fractions(annotations: Annotations) -> None:
    corners = [value for record in annotations.records for found in record.boxes for value in found[1:5]]
    corners += [value for record in annotations.records for found in record.points for value in found[1:3]]
    if any(value % 1 for value in corners) and max(corners) <= 1.01:
        annotations.notes.append("took the positions as fractions of the image's size, since none is over 1")
        for record in annotations.records:
            record.in_fractions = True
