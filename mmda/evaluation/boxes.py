"""Scoring a detector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmda.data.annotations import Annotations, Box
from mmda.data.class_names import ClassMatcher, box_counts
from mmda.data.matching import IOU_THRESHOLDS, Outcome, Ranking, most_scored
from mmda.deploy.prediction import Prediction
from mmda.errors import InputError
from mmda.evaluation.result import RESAMPLES, Evaluation, bootstrap, part_of

_RESAMPLED_BOXES, _FEWEST_RESAMPLES = 5_000_000, 200


@dataclass
class Truth:
    """Each image's true boxes, under the model's names for their classes."""

    boxes: list[list[Box]]
    classes: list[str]
    """Those of the model's classes that the labels cover. The boxes of others are neither right nor false."""
    notes: list[str]

    @classmethod
    def of(
        cls, labels: Annotations, classes: Sequence[str], class_map: Mapping[str, str | None] | None = None
    ) -> "Truth":
        """Names match in any letter case. ``class_map`` renames a class of the labels, or leaves it out."""
        classes, class_map = list(dict.fromkeys(classes)), dict(class_map or {})
        matcher = ClassMatcher(classes, class_map | {"*": None})
        known = matcher.matches(labels.classes)
        for name in labels.classes:
            if name not in known and (new_name := matcher.new_name(name)) is not None:
                raise InputError(
                    f"--class-map calls {name} {new_name!r}, which is not among the model's {', '.join(classes)}."
                )
        if not known:
            raise InputError(
                f"{labels.origin} has the classes {', '.join(labels.classes)}, and the model {', '.join(classes)}. "
                "Say which are the same with --class-map NAME=NEW."
            )
        boxes = [[b._replace(name=known[b.name]) for b in record.boxes if b.name in known] for record in labels.records]
        meant = {name.casefold() for name in class_map}
        notes = [
            f"The model has no class {name}, so the {count} box(es) of it in the labels are not scored."
            for name, count in box_counts(labels).items()
            if name not in known and not meant & {name.casefold(), "*"}
        ]
        return cls(boxes, [name for name in classes if name in known.values()], notes)

    def outcomes(self, predictions: Sequence[Prediction]) -> list[Outcome]:
        confident = ([found for found in image.confident() if found.name in self.classes] for image in predictions)
        return [Outcome.of(*image) for image in zip(confident, self.boxes, strict=True)]

    def rankings(self, predictions: Sequence[Prediction]) -> dict[str, Ranking]:
        found, most = [p.detections or [] for p in predictions], most_scored(self.boxes)
        return {name: Ranking.of(name, found, self.boxes, IOU_THRESHOLDS, most) for name in self.classes}


def score_boxes(predictions: Sequence[Prediction], truth: Truth, resamples: int = RESAMPLES) -> Evaluation:
    """AP is COCO's mean over the classes. Precision, recall and F1 are of all boxes that reach their class's cut."""
    rankings, outcomes = truth.rankings(predictions), truth.outcomes(predictions)
    tallies = {
        name: np.array([[sum(found.name == name for found in part) for part in outcome] for outcome in outcomes])
        for name in truth.classes
    }

    def measure(weights: np.ndarray) -> dict[tuple[str | None, str], float]:
        precisions = {name: ranking.average_precisions(weights) for name, ranking in rankings.items()}
        defined = [row for row in precisions.values() if not np.isnan(row[0])] or list(precisions.values())
        sums = {name: weights @ tally for name, tally in tallies.items()}
        scores: dict[str | None, dict[str, float]] = {name: _metrics(precisions[name], sums[name]) for name in sums}
        scores[None] = _metrics(np.mean(defined, 0), np.sum(list(sums.values()), 0))
        return {(name, key): value for name, own in scores.items() for key, value in own.items()}

    affordable = _RESAMPLED_BOXES // (1 + sum(len(ranking.scores) for ranking in rankings.values()))
    values, intervals = bootstrap(measure, len(predictions), min(resamples, max(affordable, _FEWEST_RESAMPLES)))
    cuts = predictions[0].cuts or {}
    classes = {
        name: dict(
            objects=int(ranking.objects.sum()),
            boxes=int(tallies[name][:, :2].sum()),
            cut=cuts.get(name),
            **part_of(values, name),
            intervals=part_of(intervals, name),
        )
        for name, ranking in rankings.items()
    }
    pairs = Counter(pair for outcome in outcomes for pair in outcome.confusions())
    matrix = [[pairs[true, predicted] for predicted in (*classes, None)] for true in (*classes, None)]
    return Evaluation(
        "detect",
        len(predictions),
        part_of(values, None),
        part_of(intervals, None),
        classes,
        dict(classes=list(classes), matrix=matrix),
        truth.notes + _unscored(classes, predictions),
    )


def _metrics(average_precisions: np.ndarray, tally: np.ndarray) -> dict[str, float]:
    right, false, missed = tally
    return dict(
        AP50=100 * average_precisions[0],
        AP=100 * average_precisions.mean(),
        precision=100 * right / (right + false),
        recall=100 * right / (right + missed),
        F1=200 * right / (2 * right + false + missed),
    )


def _unscored(classes: Mapping[str, dict], predictions: Sequence[Prediction]) -> list[str]:
    notes = [
        f"No test image has a box of {name}, so it has no AP or recall. The model draws {own['boxes']} false one(s)."
        for name, own in classes.items()
        if not own["objects"]
    ]
    if others := [name for name in predictions[0].cuts or () if name not in classes]:
        boxes = sum(found.name in others for image in predictions for found in image.confident())
        named = ", ".join(others) if len(others) <= 8 else f"{len(others)} of the model's classes"
        notes.append(f"The test labels do not mention {named}, so the model's {boxes} box(es) of those are not scored.")
    return notes
