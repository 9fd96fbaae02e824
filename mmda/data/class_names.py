"""Matching the class names in a user's files to the classes of a run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from mmda.data.annotations import Annotations

ClassMap = Mapping[str, str | None]


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Each name as it first occurs, by its case-folded form."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name.casefold(), name)
    return spellings


def renamed_classes(names: Sequence[str], class_map: ClassMap) -> list[str]:
    """The classes of a run that takes them from ``names``."""
    return list(first_spellings(filter(None, map(ClassMatcher(names, class_map).new_name, names))).values())


class ClassMatcher:
    """Says which of ``classes`` a name means, in any letter case.

    ``class_map`` renames a class, or leaves it out with ``None``; the key ``"*"`` covers all names that match nothing.
    """

    def __init__(self, classes: Sequence[str], class_map: ClassMap) -> None:
        self.classes, self._spellings = list(classes), {name.casefold(): name for name in classes}
        self._renames = {name.casefold(): new_name for name, new_name in class_map.items()}

    def new_name(self, name: str) -> str | None:
        """``None`` if the class map leaves it out. Otherwise it may still be none of the classes."""
        key = name.casefold()
        return self._renames.get(key, name if key in self._spellings else self._renames.get("*", name))

    def matches(self, names: Iterable[str]) -> dict[str, str]:
        """The class of each of ``names`` that has one."""
        keys = {name: new_name.casefold() for name in names if (new_name := self.new_name(name))}
        return {name: self._spellings[key] for name, key in keys.items() if key in self._spellings}

    def unnamed(self, names: Iterable[str]) -> list[str]:
        """The classes that none of ``names`` means."""
        named = first_spellings(self.matches(names).values())
        return [name for name in self.classes if name.casefold() not in named]

    def checked_matches(self, annotations: Annotations) -> dict[str, str]:
        """`matches` for the boxes' names. A name that is left out becomes a note, and an unknown one a problem."""
        counts = box_counts(annotations)
        for name, count in counts.items():
            if (new_name := self.new_name(name)) is None:
                annotations.notes.append(f"left out {count} box(es) of class {name!r}, as the class map says")
            elif new_name.casefold() not in self._spellings:
                annotations.problems.append(
                    f"{count} box(es) have the class {new_name!r}, which is not among {self.classes}. "
                    "Rename it or leave it out with --class-map NAME=NEW or NAME= (class_map in a config)."
                )
        return self.matches(counts)


def box_counts(annotations: Annotations) -> Counter[str]:
    return Counter(box.name for record in annotations.records for box in record.boxes)
