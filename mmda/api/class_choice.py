"""The classes of a detection run, from the user's choice, the starting model and the labelled data."""

from collections.abc import Mapping, Sequence

from mmda.data.annotations import Annotations
from mmda.data.class_names import ClassMatcher, box_counts, first_spellings, renamed_classes
from mmda.deploy.trained import Trained
from mmda.errors import InputError


def class_settings(
    chosen: Sequence[str] | None, read: Mapping[str, Annotations], trained: Trained | None, renames: Mapping
) -> dict[str, list[str]]:
    """The config's ``classes`` entry. It is left out where the source alone decides it.

    The order is the model's and then the source's, so that a corrected label moves no class to another index.
    """
    labelled = [read[role] for role in ("source", "labels") if role in read]
    if not chosen and not trained and len(labelled) == 1 and "source" in read:
        return {}
    in_data = first_spellings(name for dataset in labelled for name in _renamed_classes(dataset, renames))
    own = first_spellings(trained.classes if trained else ())
    known = own | in_data
    if unknown := [name for name in chosen or () if name.casefold() not in known]:
        raise InputError(f"--classes names {unknown[0]!r}, but there are only: {', '.join(known.values())}.")
    if chosen:
        return dict(classes=list(first_spellings(chosen).values()))
    lacking = [name for key, name in own.items() if key not in in_data]
    # A few corrected images may lack a rare class of the user's own run. A public model's are mostly unwanted.
    is_correction = trained and "cuts" in trained.facts and "source" not in read and not renames
    if in_data and lacking and not (is_correction and len(lacking) < len(own)):
        print(f"Of the model's {len(own)} classes, only the labelled ones are kept. --classes names others.")
        known = {key: name for key, name in known.items() if key in in_data}
    return dict(classes=list(known.values()))


def run_matcher(read: Mapping[str, Annotations], classes: Sequence[str] | None, renames: Mapping) -> ClassMatcher:
    """Matches names to the run's ``classes``, which are the source's where `class_settings` has left them out."""
    return ClassMatcher(classes or (_renamed_classes(read["source"], renames) if "source" in read else ()), renames)


def learnt_elsewhere(
    read: Mapping[str, Annotations], classes: Sequence[str] | None, trained: Trained | None, renames: Mapping
) -> dict[str, list[str]]:
    """For each labelled dataset, the ``classes`` that one of its sets does not name but the run learns elsewhere."""
    matcher = run_matcher(read, classes, renames)
    learnt, by_role = set(first_spellings(trained.classes if trained else ())), {}
    for role in (role for role in ("source", "labels") if role in read):
        learnt |= {name.casefold() for name in matcher.matches(read[role].classes).values()}
        sets = read[role].label_sets or [read[role].classes]
        lacking = {name for names in sets for name in matcher.unnamed(names)}
        by_role[role] = [name for name in matcher.classes if name in lacking and name.casefold() in learnt]
    return {role: names for role, names in by_role.items() if names}


def labels_lack_a_class(read: Mapping[str, Annotations], classes: Sequence[str] | None, renames: Mapping) -> bool:
    """True if the source has boxes of one of the run's ``classes``, and the few labels have none."""
    if not {"source", "labels"} <= read.keys():
        return False
    matcher = run_matcher(read, classes, renames)
    source, labels = (set(matcher.matches(box_counts(read[role])).values()) for role in ("source", "labels"))
    return bool(source - labels)


def _renamed_classes(dataset: Annotations, renames: Mapping) -> list[str]:
    dataset.require_labels(boxes=True)
    return renamed_classes(dataset.classes, renames)
