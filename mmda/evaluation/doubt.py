"""How unsure a model is of each image."""

from collections.abc import Sequence

import numpy as np

from mmda.deploy.prediction import USUAL_CUT, Prediction


def doubts(predictions: Sequence[Prediction]) -> np.ndarray:
    """A number for each image, which is higher the more a label of it would settle.

    For a detector it is the image's share of each class's expected errors, summed over the classes, so that a rare
    class counts too. For a counter it is the width of the interval as a share of the widest, plus 1 if the image is
    unlike the training ones.
    """
    if predictions[0].detections is None:
        widths = np.array([p.interval[1] - p.interval[0] if p.interval else 0 for p in predictions], float)
        return widths / max(widths.max(), 1e-9) + [prediction.is_unfamiliar for prediction in predictions]
    errors = list(map(_expected_errors, predictions))
    totals = {name: sum(image.get(name, 0) for image in errors) for name in set().union(*errors)}
    return np.array([sum(own / max(totals[name], 1) for name, own in image.items()) for image in errors])


def _expected_errors(prediction: Prediction) -> dict[str, float]:
    """By class. A box at its cut is wrongly kept or dropped half the time, and one at a score of 0 or 1 never."""
    errors: dict[str, float] = {}
    for name, score, _ in prediction.detections or ():
        cut = (prediction.cuts or {}).get(name, USUAL_CUT)
        nearness = (score / cut) ** 2 if score < cut else (1 - score) / max(1 - cut, 1e-9)
        errors[name] = errors.get(name, 0) + nearness / 2
    return errors
