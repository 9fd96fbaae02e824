"""What every format is read into."""

import cmath
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from mmda.data.images import Header, ImageReader
from mmda.errors import InputError

_PROBLEMS_SHOWN = 50


class Box(NamedTuple):
    """An object, in pixels from the top left corner of the upright image."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    ignore: bool = False
    """A crowd or a difficult object: neither trained on nor scored."""
    score: float | None = None
    """A model's confidence, from 0 to 1. ``None`` for a box that a person drew."""

    @classmethod
    def around(cls, name: str, outline: Iterable[Sequence[float]], **fields: Any) -> Self:
        """The extent of an outline's ``(x, y)`` corners."""
        xs, ys = zip(*((float(x), float(y)) for x, y in outline), strict=True)
        return cls(name, min(xs), min(ys), max(xs), max(ys), **fields)

    @classmethod
    def rotated(cls, name: str, centre: complex, width: float, height: float, radians: float) -> Self:
        """The extent of a rectangle that is turned about its ``centre``, given as ``x + iy``."""
        corners = (
            centre + complex(x * width, y * height) / 2 * cmath.rect(1, radians) for x in (-1, 1) for y in (-1, 1)
        )
        return cls.around(name, ((corner.real, corner.imag) for corner in corners))


class Point(NamedTuple):
    """An object that was marked with one click. ``name`` is empty if the file has no classes."""

    name: str
    x: float
    y: float
    score: float | None = None


@dataclass(slots=True)
class Record:
    """One image and its labels."""

    path: str
    size: tuple[int, int] | None = None
    """Width and height: as the labels state them when read, and the image's own once checked."""
    boxes: list[Box] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    count: float | None = None
    class_counts: dict[str, float] | None = None
    """The parts of ``count``, if the file gives them."""
    roi: str | None = None
    """A file with the mask of the region that the count covers."""
    in_fractions: bool = False
    """The boxes and points are still in fractions of the image's size."""
    named_classes: tuple[str, ...] = field(default=(), compare=False)
    """The classes of the set of labels that this image came with, which may be fewer than a joined dataset's."""

    @property
    def objects(self) -> float:
        return sum(not box.ignore for box in self.boxes) + len(self.points) if self.count is None else self.count

    @property
    def named_counts(self) -> dict[str, float]:
        """The count of each class that has a name."""
        if self.count is not None:
            return self.class_counts or {}
        names = [*(point.name for point in self.points), *(box.name for box in self.boxes if not box.ignore)]
        return dict(Counter(filter(None, names)))


def narrowed(records: Sequence[Record], classes: Sequence[str]) -> tuple[list[Record], list[str]]:
    """The records with only the objects of a counter's ``classes``, and the names that this leaves out.

    Labels that lack one of those classes stay whole, since they may have it under another name.
    """
    names = list(dict.fromkeys(name for record in records for name in record.named_counts))
    own = {name.casefold() for name in classes}
    if not own or not own <= set(map(str.casefold, names)):
        return list(records), []
    others = [name for name in names if name.casefold() not in own]

    def without_others(record: Record) -> Record:
        parts = record.class_counts or {}
        return replace(
            record,
            boxes=[box for box in record.boxes if box.name not in others],
            points=[point for point in record.points if point.name not in others],
            count=record.count and record.count - sum(parts.get(name, 0) for name in others),
            class_counts=record.class_counts and {name: n for name, n in parts.items() if name not in others},
        )

    return list(map(without_others, records)), others


def median_side(records: Iterable[Record]) -> float:
    """Of the images' longer sides."""
    return statistics.median(max(record.size) for record in records if record.size)


@dataclass
class Annotations:
    """A dataset. Readers add to ``problems`` and go on, so that the user sees them all in one pass."""

    origin: Path
    classes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    absent_classes: list[str] = field(default_factory=list, kw_only=True)
    """Names that the labelling tool offered and that no object has. They need not be classes of objects at all."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or adjusted, for the log."""
    format: str = ""
    image_root: Path | None = None
    """Where to search for images that are not where the labels say. By default, the folder of ``origin``."""
    orientation: str | None = None
    """``"upright"`` or ``"raw"``, if the format says which image the labels of an EXIF-rotated file refer to."""
    columns: list[str] = field(default_factory=list)
    """The headers that were taken, if this is a table."""
    needs_cut: str = ""
    """Why the boxes cannot be trained on as they are, if they have scores."""
    headers: dict[str, Header] = field(default_factory=dict)
    """Of the readable images, by path, once they are checked."""
    listed: list[str] = field(default_factory=list)
    """The checked images' paths in the order given. Unlike ``records``, it repeats one that was given twice."""
    reader: ImageReader = field(default_factory=ImageReader)
    """Fitted to these images, once they are checked."""

    @contextmanager
    def noting_problems(self, where: str) -> Iterator[None]:
        """Turns what a malformed entry raises into a problem, and goes on."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except KeyError as error:
            self.problems.append(f"{where}: {error} is missing")
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
            self.problems.append(f"{where}: {error}")

    @property
    def label_sets(self) -> set[tuple[str, ...]]:
        """The ``named_classes`` of each set of labels that names any."""
        return {record.named_classes for record in self.records} - {()}

    def name_classes(self) -> None:
        """Set ``classes`` to the sorted names in the records, for formats that have no list of their own."""
        marked = (found[0] for record in self.records for found in (*record.boxes, *record.points))
        counted = (name for record in self.records for name in record.class_counts or ())
        self.classes = sorted(map(str, {*marked, *counted} - {""}))

    def note_unlabelled(self, images: Iterable[str], kind: str) -> None:
        """Note how many of ``images`` have no record, for formats with a label file of some ``kind`` for each."""
        if unlabelled := set(images) - {record.path for record in self.records}:
            self.notes.append(f"left out {len(unlabelled)} image(s) with no {kind} file")

    def extend(self, other: "Annotations") -> None:
        self.classes += [name for name in other.classes if name not in self.classes]
        self.records += other.records
        self.problems += other.problems
        self.notes += other.notes
        self.columns += other.columns
        self.headers |= other.headers
        self.needs_cut = self.needs_cut or other.needs_cut

    def require_labels(self, boxes: bool) -> None:
        """Raise `InputError` unless these are labels to train on or score by: ``boxes``, or anything to count."""
        self.raise_problems()
        if self.needs_cut:
            raise InputError(f"{self.origin}: {self.needs_cut}.")
        if boxes and not any(record.boxes for record in self.records):
            raise InputError(f"{self.origin} has no boxes: it was read as {self.format}. See `python -m mmda inspect`.")
        if self.format == "folder":
            raise InputError(f"{self.origin} has no counts, points or boxes.")

    def raise_problems(self) -> None:
        if not self.problems:
            return
        lines = [f"{self.origin} has {len(self.problems)} problem(s):", *self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append("... `python -m mmda inspect` lists them all.")
        raise InputError("\n  ".join(lines))
