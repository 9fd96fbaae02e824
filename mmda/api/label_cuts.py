"""The scores from which a model's boxes in the target count as labels."""

import torch

from mmda.data.annotations import Annotations
from mmda.data.class_names import ClassMatcher, box_counts
from mmda.deploy.cuts import split_scores
from mmda.errors import InputError
from mmda.ops.histograms import otsu_split

_BINS = 50
_CUT_LIMITS = (0.3, 0.7)


def own_cut(predicted: Annotations, chosen: float | None) -> float:
    """For the boxes of the model that is to learn from them. ``chosen`` is the user's cut."""
    scores = _scores(predicted)
    cut = _limited_split(scores) if chosen is None else chosen
    if not any(score >= cut for score in scores):
        advice = "Label a few images, as --labels." if chosen is None else "Lower --min-score, or leave it out."
        raise InputError(f"The model is sure of nothing in the target, so it cannot teach itself. {advice}")
    return cut


def outside_cut(predicted: Annotations, chosen: float | None, matcher: ClassMatcher) -> float:
    """For another model's boxes, which may be timid throughout. A faulty file is left for its dataset to explain."""
    scores, counts = _scores(predicted), box_counts(predicted)
    cut = chosen if chosen is not None else split_scores(scores) if scores else 0.0
    if predicted.problems or len(scores) < counts.total():
        return cut
    known = matcher.matches(counts)
    labels = sum(box.name in known and (box.score or 0) >= cut for record in predicted.records for box in record.boxes)
    if not labels:
        raise InputError(
            f"--pseudo-labels has no box of {', '.join(matcher.classes)} with a score of {cut:g} or more. "
            "--class-map NAME=NEW renames its classes, and --min-score sets the cut."
        )
    print(f"--pseudo-labels gives {labels} of its {len(scores)} boxes as labels, at a cut of {cut:g}.")
    return cut


def _limited_split(scores: list[float]) -> float:
    """The score that best splits them into a low and a high group, within the limits."""
    histogram = torch.tensor(scores, dtype=torch.float32).histc(_BINS, 0, 1)
    return round(float((otsu_split(histogram[None])[0] / _BINS).clamp(*_CUT_LIMITS)), 2)


def _scores(predicted: Annotations) -> list[float]:
    return [box.score for record in predicted.records for box in record.boxes if box.score is not None]
