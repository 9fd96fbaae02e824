"""Which column of a table holds what."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mmda.data.formats.table.sheets import Row, is_number
from mmda.data.images import IMAGE_SUFFIXES
from mmda.errors import InputError

# For each role, patterns for its header, best first. Headers are compared as lower-case words.
_HEADERS = {
    "image": ("image", r"(images?|img|files?|photo|picture) ?(name|path|file|filename)?|path|slice", r"file ?name .+"),
    "class": (
        r"class(es| name)?|labels|category( name)?|species|label( name)?|type|kind",
        r"name|counter|(class|category) id",
    ),
    "count": (r"(.+ )?counts?( .+)?",),
    "score": (r"scores?|conf|confidence( score)?|prob(ability)?",),
    "ignore": ("is ?crowd|ignore|difficult",),
    "folder": (r"path ?name .+",),
    "x1": (r"x ?min|min x|x ?1|left|xtl|bx|bbox x|area shape bounding box minimum x",),
    "y1": (r"y ?min|min y|y ?1|top|ytl|by|bbox y|area shape bounding box minimum y",),
    "x2": (r"x ?max|max x|x ?2|right|xbr|area shape bounding box maximum x",),
    "y2": (r"y ?max|max y|y ?2|bottom|ybr|area shape bounding box maximum y",),
    "cx": (r"cx|xc|x cent(er|re)|cent(er|re|roid) x|location center x", "area shape center x"),
    "cy": (r"cy|yc|y cent(er|re)|cent(er|re|roid) y|location center y", "area shape center y"),
    "x": ("x", "xm"),
    "y": ("y", "ym"),
    "width": ("b?box w(idth)?", "w|width"),
    "height": ("b?box h(eight)?", "h|height"),
}
SHAPES = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "width", "height"),
    ("cx", "cy", "width", "height"),
    ("cx", "cy"),
    ("x", "y"),
)
"""The sets of roles that place an object, in the order in which they are tried."""
_ROW_NUMBERS = re.compile(r"|id|index|no|nr|row|unnamed 0|image (number|width|height)|object number")
_ROWS_SAMPLED = 50


class Table(NamedTuple):
    rows: list[Row]
    header: list[str]
    """Empty if the table has none."""
    columns: dict[str, int]
    """The position of each role that is used."""
    class_columns: Sequence[int] = ()
    """Counts that stand side by side, one for each class."""


def find_table(rows: list[Row], chosen: Mapping[str, str], where: str) -> Table | None:
    """The table among ``rows``, below any title. ``chosen`` names the headers of some roles."""
    if unknown := chosen.keys() - _HEADERS.keys():
        raise InputError(f"--columns has no role {unknown.pop()!r}. Choose from: {', '.join(_HEADERS)}.")
    for position, (line, cells) in enumerate(rows[:_ROWS_SAMPLED]):
        if any(map(_is_image_name, cells)) and not any(map(_is_image_name, rows[min(position + 1, len(rows) - 1)][1])):
            continue  # A title that mentions an image.
        if any(map(_is_image_name, cells)):
            break
        if _is_above_a_header(rows[position + 1 : _ROWS_SAMPLED]):
            continue  # A title that has a separator in it, such as "Counts, May".
        if len(cells) > 1 and (table := _Header(cells, rows[position + 1 :], chosen, f"{where}, line {line}").table()):
            return table
    return _without_header(rows)


def image_name(cell: str) -> str:
    """ImageJ adds the name of a selection or a slice to the image's, after a colon."""
    return re.sub(r"(\.[A-Za-z]\w{2,3}):.*", r"\1", cell)


def _is_image_name(cell: str) -> bool:
    return image_name(cell).lower().endswith(IMAGE_SUFFIXES)


def _is_above_a_header(below: list[Row]) -> bool:
    """True if a full row with a known header for images comes before any row of data."""
    for _, cells in below:
        if any(_is_image_name(cell) or is_number(cell) for cell in cells):
            return False
        names_images = any(re.fullmatch(pattern, _words(cell)) for cell in cells for pattern in _HEADERS["image"])
        if names_images and sum(map(bool, cells)) > 1:
            return True
    return False


def _words(header: str) -> str:
    """``cellCount``, ``Cell_Count`` and ``cell count (manual)`` all give ``cell count``."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*?\)|(?<=[a-z])(?=[A-Z])", " ", header).casefold()))


class _Header:
    """A row that may be a table's header."""

    def __init__(self, cells: list[str], rows: list[Row], chosen: Mapping[str, str], where: str) -> None:
        self.cells, self.rows, self.where = cells, rows, where
        self.words = list(map(_words, cells))
        exact = {cell.casefold(): index for index, cell in enumerate(cells)}
        named = {
            role: [exact.get(name.strip().casefold()) for name in str(names).split(",")]
            for role, names in chosen.items()
        }
        # One --columns serves all of a run's tables, so a table without those headers is read as usual.
        self.chosen = {role: [i for i in found if i is not None] for role, found in named.items() if None not in found}

    def table(self) -> Table | None:
        if (image := self._image_column()) is None:
            return None
        columns, shape = dict(image=image), self._shape()
        names = [image_name(cells[image]) for _, cells in self.rows if len(cells) > image]
        is_repeated = len(set(names)) < len(names)
        counts = self._candidates("count", image)
        if len(folders := self._candidates("folder")) == 1:
            columns["folder"] = folders[0]
        if shape and "count" not in self.chosen and (len(shape) == 4 or is_repeated or not counts):
            columns |= shape | self._optional(image, "class", "score", "ignore")
            others = [self.cells[i] for i in self._plain_numbers(image) if i not in columns.values()]
            if len(shape) == 2 and not is_repeated and others and not self.chosen.keys() & shape.keys():
                raise InputError(
                    f"{self.where}: each image has one row, which could be one object or the image's position and "
                    f"count. Say which with --columns x={self.cells[min(shape.values())]} or count={others[0]}."
                )
            return Table(self.rows, self.cells, columns)
        if len(self.chosen.get("count", ())) > 1:
            return Table(self.rows, self.cells, columns, self.chosen["count"])
        if (count := self._one("count", counts or self._plain_numbers(image))) is None:
            return None
        by_class = self._optional(image, "class") if is_repeated else {}
        return Table(
            self.rows, self.cells, columns | {"count": count} | {k: i for k, i in by_class.items() if i != count}
        )

    def _values(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows[:_ROWS_SAMPLED] if len(cells) > column and cells[column]]

    def _candidates(self, role: str, taken: int | None = None) -> list[int]:
        matches = (
            [i for i, words in enumerate(self.words) if i != taken and re.fullmatch(pattern, words)]
            for pattern in _HEADERS[role]
        )
        return self.chosen.get(role) or next(filter(None, matches), [])

    def _one(self, role: str, candidates: list[int]) -> int | None:
        if len(candidates) > 1:
            names = [self.cells[index] for index in candidates]
            classes = f", or with count={','.join(names)} if each is a class" if role == "count" else ""
            raise InputError(
                f"{self.where}: more than one column could be {role!r}: {names}. Choose with --columns "
                f"{role}={names[0]}{classes} (options.columns in a config)."
            )
        return candidates[0] if candidates else None

    def _optional(self, image: int, *roles: str) -> dict[str, int]:
        found = {role: self._one(role, self._candidates(role, image)) for role in roles}
        return {role: column for role, column in found.items() if column is not None}

    def _image_column(self) -> int | None:
        """By its header. Otherwise it is the column of file names, whatever a known header beside it calls that."""
        with_names = [i for i in range(len(self.cells)) if any(map(_is_image_name, self._values(i)))]
        named = self._candidates("image")
        if "image" not in self.chosen and with_names and all(self.words[i] for i in with_names):
            named = [i for i in named if i in with_names] or with_names
        return self._one("image", named)

    def _shape(self) -> dict[str, int]:
        first_position = min((i for roles in SHAPES for i in self._candidates(roles[0])), default=0)
        # A plain width and height that stand before the position are the image's.
        self.words[:first_position] = [
            f"image {w}" if w in ("width", "height") else w for w in self.words[:first_position]
        ]
        for roles in sorted(SHAPES, key=lambda roles: roles[0] not in self.chosen):
            if all(self._candidates(role) for role in roles):
                is_point = roles == ("x", "y") and "x" not in self.chosen
                if is_point and self._candidates("width") and self._candidates("height"):
                    raise InputError(
                        f"{self.where}: x and y could be a box's corner, its centre or a point. Say which with "
                        "--columns x1=x y1=y, cx=x cy=y or x=x y=y (options.columns in a config)."
                    )
                return {
                    role: column for role in roles if (column := self._one(role, self._candidates(role))) is not None
                }
        return {}

    def _plain_numbers(self, image: int) -> list[int]:
        """With no header that says "count", every column of numbers could be it."""
        others = [i for i, words in enumerate(self.words) if i != image and not _ROW_NUMBERS.fullmatch(words)]
        numeric = [i for i in others if any(map(is_number, self._values(i)))]
        return numeric or [i for i in others if self.words[i] in ("value", "label")]


def _without_header(rows: list[Row]) -> Table | None:
    """Two columns are images and counts. Six are an image, a box's corners and its class."""
    # Names usually have an ending, which tells the first row from a title. If none has, the first number does.
    named = [any(map(_is_image_name, cells)) for _, cells in rows]
    starts = named if any(named) else [len(cells) > 1 and cells[1][:1].isdigit() for _, cells in rows]
    if not any(starts):
        return None
    rows = rows[starts.index(True) :]
    first = rows[0][1]
    if len(first) == 6 and _is_image_name(first[0]) and all(is_number(cell) or not cell for cell in first[1:5]):
        return Table(rows, [], {role: index for index, role in enumerate(("image", *SHAPES[0], "class"))})
    if len(first) < 2 or any(first[2:]):
        return None
    image = int(_is_image_name(first[1]))
    return Table(rows, [], dict(image=image, count=1 - image))
