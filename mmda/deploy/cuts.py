"""The score from which a detector's box counts as an object, chosen without labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmda.deploy.prediction import USUAL_CUT, Prediction

_POWER = 3.5
"""Tuned on the training labels of the pairs in docs/evaluation.md. With 1, the cut lets in too many false boxes."""
_SHARED_BOXES = 3
_FEWEST_IMAGES, _LOWEST_PASSING_CUT = 10, 0.3


def split_scores(scores: Sequence[float] | np.ndarray) -> float:
    """Otsu's split of ``score ** 3.5`` into a low and a high group, as a score of at most two digits.

    The split scales with the scores, so it suits a timid model as well as a confident one. Scores that all lie above
    half of it have no low group: they were cut before, and all pass.
    """
    scores = np.sort(np.asarray(scores, float))
    if len(scores) < 2:
        return USUAL_CUT
    powers, below = scores**_POWER, np.arange(1, len(scores))
    sums, above = powers.cumsum()[:-1], len(scores) - below
    last_low = np.argmax(below * above * (sums / below - (powers.sum() - sums) / above) ** 2)
    cut = powers[last_low : last_low + 2].mean() ** (1 / _POWER)
    return _rounded_down(scores[0] if scores[0] > cut / 2 else cut)


def choose_cuts(predictions: Sequence[Prediction], classes: Sequence[str]) -> dict[str, float]:
    """Each class's `split_scores`, drawn towards that of all classes together if few of its boxes reach that.

    So a class that is absent is not invented from its best false boxes.
    """
    scores: dict[str, list[float]] = {name: [] for name in classes}
    for name, score, _ in (found for prediction in predictions for found in prediction.detections or ()):
        scores[name].append(score)
    shared, cuts = split_scores([score for own in scores.values() for score in own]), {}
    for name, own in scores.items():
        weight = sum(score >= shared for score in own)
        cuts[name] = _rounded_down((weight * split_scores(own) + _SHARED_BOXES * shared) / (weight + _SHARED_BOXES))
    return cuts


def stored_cuts(classes: Sequence[str], facts: Mapping[str, Any]) -> dict[str, float]:
    """A model's own cuts, and the usual one where it has none."""
    return {name: facts.get("cuts", {}).get(name, USUAL_CUT) for name in classes}


def cuts_for(
    predictions: Sequence[Prediction], classes: Sequence[str], facts: Mapping[str, Any], min_score: float | None = None
) -> tuple[dict[str, float], str]:
    """The cuts to apply to ``predictions``, and where they come from. Only `detect` stores cuts with a model."""
    if min_score is not None:
        return dict.fromkeys(classes, min_score), "as given"
    if "cuts" in facts:
        return stored_cuts(classes, facts), "stored with the model"
    if len(predictions) < _FEWEST_IMAGES:
        return stored_cuts(classes, facts), "since the model stores none"
    cuts = {name: max(cut, _LOWEST_PASSING_CUT) for name, cut in choose_cuts(predictions, classes).items()}
    return cuts, "chosen from these images' scores, since the model stores none"


def cuts_text(cuts: Mapping[str, float]) -> str:
    """Such as ``car 0.82, person 0.71``. Equal cuts, and very many, are given as one number or a range."""
    low, high = min(cuts.values()), max(cuts.values())
    if low == high or len(cuts) > 10:
        return f"{low:g}" if low == high else f"{low:g} to {high:g}"
    return ", ".join(f"{name} {cut:g}" for name, cut in cuts.items())


def _rounded_down(score: float) -> float:
    return int(100 * score + 1e-9) / 100
