"""What every format is read into."""

import statistics
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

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


@dataclass(slots=True)
class Record:
    """One image and its labels."""

    path: str
    size: tuple[int, int] | None = None
    """Width and height: as the labels state them when read, and the image's own once checked."""
    boxes: list[Box] = field(default_factory=list)
    count: float | None = None
    roi: str | None = None
    """A file with the mask of the region that the count covers."""
    in_fractions: bool = False
    """The boxes are still in fractions of the image's size."""

    @property
    def objects(self) -> float:
        return sum(not box.ignore for box in self.boxes) if self.count is None else self.count


def median_side(records: Iterable[Record]) -> float:
    """Of the images' longer sides."""
    return statistics.median(max(record.size) for record in records if record.size)


@dataclass
class Annotations:
    """A dataset. Readers add to ``problems`` and go on, so that the user sees them all in one pass."""

    origin: Path
    classes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or adjusted, for the log."""
    format: str = ""

    @contextmanager
    def noting_problems(self, where: str) -> Iterator[None]:
        """Turns what a malformed entry raises into a problem, and goes on."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except KeyError as error:
            self.problems.append(f"{where}: {error} is missing")
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            self.problems.append(f"{where}: {error}")

    def extend(self, other: "Annotations") -> None:
        self.classes += [name for name in other.classes if name not in self.classes]
        self.records += other.records
        self.problems += other.problems
        self.notes += other.notes

    def raise_problems(self) -> None:
        if not self.problems:
            return
        lines = [f"{self.origin} has {len(self.problems)} problem(s):", *self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append("... `python -m mmda inspect` lists them all.")
        raise InputError("\n  ".join(lines))
