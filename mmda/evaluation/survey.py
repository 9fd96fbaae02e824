"""What can be measured of a trained detector without target labels, and the cuts that it is stored with."""

import io
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmda.data.annotations import Box
from mmda.data.matching import Detection, Outcome, Ranking
from mmda.deploy.cuts import choose_cuts
from mmda.deploy.prediction import USUAL_CUT, Prediction
from mmda.deploy.predictor import Predictor
from mmda.errors import InputError
from mmda.evaluation.doubt import doubts
from mmda.evaluation.finished import FinishedRun, Images
from mmda.evaluation.scenes import Scene, predict, scenes_of
from mmda.sampling import evenly

_PIXELS, _IMAGES = 7e6, (10, 64)
"""On a CPU: the network's pixels in the surveyed images, and the range of their number."""
_GPU_FACTOR, _SMOKE_IMAGES, _LABELLED_IMAGES = 6, 2, 30
_SECOND_VIEW_SCALE, _CENTRE = 0.8, 0.4
_FAINT_SURENESS, _ZOOM_GAIN = 0.18, 2
_FEWEST_BOXES = 10
"""Fewer than this are no evidence."""
SHOWN = 4


@dataclass
class Survey:
    """Stored with the model as the fact ``survey``. It names no image. A measure that was not taken is ``None``.

    *Sureness* is ``sum(s^4) / sum(s)`` over all boxes, where ``s`` is a score as a share of the model's highest. It is
    near 1 if scores are either high or very low, and falls as they crowd the middle.
    """

    images: int
    cuts: dict[str, float]
    boxes: dict[str, float]
    """Each class's boxes an image, at its cut."""
    faint: list[str]
    """The classes that have no box at their cut, or a low sureness."""
    sureness: float
    highest_score: float
    least_sure: list[int]
    """The positions of some images among those that the run was trained on."""
    labelled_images: int = 0
    """How many labelled images had a say in the cuts."""
    repeated: float | None = None
    """The F1, averaged over the classes, of the boxes against those in a smaller mirror image."""
    better_zoom: float | None = None
    """2 or 0.5, if the model finds far more in images that are enlarged so many times."""
    before: dict[str, Any] = field(default_factory=dict)
    """The unadapted model against the final one, on some of the images: see `_comparison`. It also has that model's
    ``repeated``, and the ``repeated_error`` of the difference.
    """


def describe_detector(work_dir: Path, device: str | None = None) -> dict[str, Any]:
    """The facts ``cuts`` and ``survey`` of a run that has just been trained."""
    try:
        with redirect_stderr(io.StringIO()):  # Training has said all that there is to say about these images.
            survey = take_survey(FinishedRun(work_dir, device))
    except InputError as error:  # The model is trained, and of use without them.
        print(f"Warning: the model is stored without cuts. {error}", file=sys.stderr)
        return {}
    return dict(cuts=survey.cuts, survey=asdict(survey)) if survey else {}


def take_survey(run: FinishedRun) -> Survey | None:
    predictor, resize = run.predictor, run.trained.resize
    if not resize or not (images := run.trained_on):
        return None
    count = int(np.clip(_PIXELS / np.prod(resize["scale"]), *_IMAGES))
    count = _SMOKE_IMAGES if run.is_smoke else count * (_GPU_FACTOR if predictor.network.device.type == "cuda" else 1)
    order = np.random.default_rng(0).permutation(len(images.items)).tolist()

    scenes: list[Scene] = []
    found: list[Prediction] = []
    for batch in (order[:count], order[count : 2 * count]):
        new = scenes_of(predictor, [images.items[index] for index in batch])
        scenes, found = scenes + new, found + predict(predictor, new)
        found = _with_own_cuts(found, predictor.classes)
        cuts = dict(found[0].cuts or {})
        if not _faint(found, cuts) or run.is_smoke:  # A class may only be rare, so it gets a second look.
            break
    labelled = evenly(range(len(run.labels.items)), min(count, _LABELLED_IMAGES)) if run.labels else []
    if run.labels:
        cuts = _with_labels(run, run.labels, labelled, cuts)
        found = [prediction._replace(cuts=cuts) for prediction in found]

    survey = Survey(
        len(found),
        cuts,
        {name: _per_image(found, name) for name in cuts},
        _faint(found, cuts),
        _sureness(_detections(found), _highest(found)),
        _highest(found),
        [order[index] for index in np.argsort(-doubts(found), kind="stable")[:SHOWN]],
        len(labelled),
    )
    if run.is_smoke:
        return survey
    few, half = max(count // 4, 3), count // 2
    survey.repeated, error = _repeated(predictor, scenes[:half], found[:half])
    # At a wrong scale, adapting may teach a model to find the wrong things, so the unadapted one is the better judge.
    judge, plain = predictor, found
    if run.unadapted:
        judge, plain = run.unadapted, _with_own_cuts(predict(run.unadapted, scenes[:half]), predictor.classes)
        repeated, first_error = _repeated(judge, scenes[:half], plain)
        steadiness = dict(repeated=repeated, repeated_error=math.hypot(error, first_error))
        survey.before = _comparison(plain, found[:half], order) | steadiness
    survey.better_zoom = next((zoom for zoom in (2, 0.5) if _gains(judge, scenes[:few], zoom, plain[:few])), None)
    return survey


def cuts_from_labels(
    found: Sequence[Prediction], truth: Sequence[Sequence[Box]], cuts: Mapping[str, float]
) -> dict[str, float]:
    """For each class, the cut nearest to its label-free one whose F1 is within a standard error of the best.

    The best cut on a few images is mostly chance, all the more since the model has been trained on them.
    """
    candidates, chosen = np.arange(5, 100) / 100, dict(cuts)
    for name, cut in cuts.items():
        ranking = Ranking.of(name, [prediction.detections or [] for prediction in found], truth)
        if objects := ranking.objects.sum():
            scores = ranking.f1_at(candidates)
            error = np.sqrt((scores.max() * (1 - scores.max()) + 1 / objects) / objects)
            good = candidates[scores >= scores.max() - error]
            chosen[name] = float(good[np.abs(good - cut).argmin()])
    return chosen


def _with_labels(run: FinishedRun, labels: Images, used: Sequence[int], cuts: dict[str, float]) -> dict[str, float]:
    """A box of a class that its image's labels do not name is neither right nor false."""
    records, found = [labels.records[i] for i in used], run.predictor.stream([labels.items[i] for i in used])
    judged = [
        image._replace(detections=[box for box in image.detections or () if box.name in record.named_classes])
        for image, record in zip(found, records, strict=True)
    ]
    return cuts_from_labels(judged, [record.boxes for record in records], cuts)


def _with_own_cuts(found: Sequence[Prediction], classes: Sequence[str]) -> list[Prediction]:
    cuts = choose_cuts(found, classes)
    return [prediction._replace(cuts=cuts) for prediction in found]


def _comparison(before: list[Prediction], after: Sequence[Prediction], positions: Sequence[int]) -> dict[str, Any]:
    """The unadapted model's own ``cuts``; pairs of values before and after; the share of its sure boxes that were
    ``kept``, if it had enough of them; and the images that ``changed`` most.
    """
    cuts = dict(before[0].cuts or {})
    outcomes = [_against(new.confident(), old.confident()) for old, new in zip(before, after, strict=True)]
    sure = [[box for box in old.confident() if box.score >= USUAL_CUT] for old in before]
    kept = sum(len(_against(new.confident(), boxes).right) for boxes, new in zip(sure, after, strict=True))
    changes = [len(outcome.false) + len(outcome.missed) for outcome in outcomes]
    highest = max(_highest(before), _highest(after))
    return dict(
        images=len(before),
        cuts=cuts,
        boxes={name: [_per_image(before, name), _per_image(after, name)] for name in cuts},
        sureness=[_sureness(_detections(found), highest) for found in (before, after)],
        candidates=[sum(box.score for box in _detections(found)) / len(found) for found in (before, after)],
        kept=kept / total if (total := sum(map(len, sure))) >= _FEWEST_BOXES else None,
        changed=[positions[index] for index in np.argsort(changes, kind="stable")[::-1][: SHOWN - 1]],
    )


def _gains(predictor: Predictor, scenes: Sequence[Scene], zoom: float, plain: Sequence[Prediction]) -> bool:
    """True if sure boxes cover far more at ``zoom`` than in the ``plain`` views, in the part that both show.

    Their number would not do, since a detector cuts objects that are too large for it into pieces.
    """
    zoomed, boxes_of = predict(predictor, scenes, None, zoom), _central if zoom > 1 else _detections
    highest = _highest([*plain, *zoomed])
    old, new = (
        sum(_mass([found], highest) * np.ptp(np.reshape(found.box, (2, 2)), 0).prod() for found in boxes_of(views))
        for views in (plain, zoomed)
    )
    return bool(new > _ZOOM_GAIN * old) and _mass(boxes_of(zoomed), highest) >= _FEWEST_BOXES


def _against(found: Sequence[Detection], others: Sequence[Detection]) -> Outcome:
    return Outcome.of(found, [Box(name, *box) for name, _, box in others])


def _repeated(predictor: Predictor, scenes: Sequence[Scene], first: Sequence[Prediction]) -> tuple[float | None, float]:
    """`Survey.repeated` and its standard error. A class with fewer than ten boxes counts for less."""
    second = predict(predictor, scenes, first[0].cuts, _SECOND_VIEW_SCALE, is_mirrored=True)
    outcomes = [_against(one.confident(), other.confident()) for one, other in zip(first, second, strict=True)]
    right, *lone = (
        np.array([sum(box.name == name for boxes in part for box in boxes) for name in first[0].cuts or ()])
        for part in zip(*outcomes, strict=True)
    )
    counts = right + np.sum(lone, 0) / 2
    if (weights := counts.clip(max=_FEWEST_BOXES)).sum() < 5:
        return None, 0
    counts, weights = counts.clip(min=0.5), weights / weights.sum()
    share = float(weights @ (right / counts))
    return share, float(np.sqrt(share * (1 - share) * (weights**2 / counts).sum()))


def _faint(found: Sequence[Prediction], classes: Iterable[str]) -> list[str]:
    boxes, highest = _detections(found), _highest(found)
    return [
        name
        for name in classes
        if not _per_image(found, name) or _sureness([b for b in boxes if b.name == name], highest) < _FAINT_SURENESS
    ]


def _detections(found: Sequence[Prediction]) -> list[Detection]:
    return [detection for prediction in found for detection in prediction.detections or ()]


def _central(found: Sequence[Prediction]) -> list[Detection]:
    """The boxes whose centres lie well inside the part that an enlarged view shows."""
    return [
        detection
        for prediction in found
        for detection in prediction.detections or ()
        if np.abs(np.reshape(detection.box, (2, 2)).mean(0) / prediction.size - 0.5).max() < _CENTRE / 2
    ]


def _highest(found: Sequence[Prediction]) -> float:
    return max((detection.score for detection in _detections(found)), default=0)


def _per_image(found: Sequence[Prediction], name: str) -> float:
    return sum(box.name == name for prediction in found for box in prediction.confident()) / len(found)


def _mass(boxes: Sequence[Detection], highest: float) -> float:
    return sum((box.score / max(highest, 1e-9)) ** 4 for box in boxes)


def _sureness(boxes: Sequence[Detection], highest: float) -> float:
    return _mass(boxes, highest) * highest / sum(box.score for box in boxes) if boxes else 0
