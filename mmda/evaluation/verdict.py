"""The signs, in a detector's `Survey`, that adaptation has failed. docs/evaluation.md says how well they work."""

from collections.abc import Iterator
from typing import NamedTuple

from mmda.data.images.listing import some_of
from mmda.evaluation.survey import Survey

_LOWEST_TOP_SCORE = 0.3
_LEAST_REPEATED, _MOST_REPEATED_LOST = 0.55, 0.1
_LEAST_FIRST_SURENESS = 0.15
_LEAST_KEPT = 0.5
_FLOOD_GROWTH, _LEAST_SURENESS_KEPT = 1.3, 0.65
_GROWTH = 3


class Sign(NamedTuple):
    kind: str
    text: str
    is_grave: bool = True
    """False if a run that worked can show it too."""


def signs_of_failure(survey: Survey) -> list[Sign]:
    return [*_of_final_model(survey), *(_of_change(survey) if survey.before else ())]


def _of_final_model(survey: Survey) -> Iterator[Sign]:
    if survey.highest_score < _LOWEST_TOP_SCORE:
        yield Sign(
            "nothing",
            f"The model is sure of nothing in {survey.images} images: its highest score is {survey.highest_score:.2f}.",
        )
        return
    if survey.repeated is not None and survey.repeated < _LEAST_REPEATED:
        yield Sign(
            "unstable",
            f"Only {survey.repeated:.0%} of its boxes come back when an image is mirrored and shrunk a little, so many "
            "are guesses. Check that the target shows the same kinds of object as the source.",
        )
    if survey.better_zoom:
        size, zoom = ("smaller", "larger") if survey.better_zoom > 1 else ("larger", "smaller")
        yield Sign(
            "scale",
            f"Far more is found when the images are made {zoom}, so the target's objects are probably {size} than "
            f"the source's. Train again with a {zoom} --zoom.",
            is_grave=False,
        )
    if survey.faint:
        yield Sign(
            "class",
            f"In {survey.images} images it has hardly a sure box of {some_of(survey.faint, 8)}. Such a class is "
            "absent, rare or missed, and its boxes may all be false. If it is absent, leave it out with --classes.",
            is_grave=len(survey.faint) == len(survey.cuts),
        )


def _of_change(survey: Survey) -> Iterator[Sign]:
    change = survey.before
    old, new = (sum(pair[side] for pair in change["boxes"].values()) for side in (0, 1))
    sureness, candidates = change["sureness"], change["candidates"]
    is_less_sure = sureness[1] < _LEAST_SURENESS_KEPT * sureness[0]
    if is_less_sure and candidates[1] > _FLOOD_GROWTH * candidates[0]:
        yield Sign(
            "flood",
            "Adapting has flooded the images with doubtful boxes: the scores in an image add up to "
            f"{candidates[1]:.0f}, up from {candidates[0]:.0f}, and far more of them are middling.",
        )
    elif is_less_sure:
        yield Sign(
            "collapse",
            f"Adapting has made it far less sure of its boxes. It draws {new:.1f} an image, in place of {old:.1f}.",
        )
    elif _is_less_steady(survey):
        yield Sign(
            "collapse",
            f"Adapting has made it less steady: {survey.repeated:.0%} of its boxes come back when an image is mirrored "
            f"and shrunk a little, down from {change['repeated']:.0%}.",
        )
    elif sureness[0] < _LEAST_FIRST_SURENESS and not survey.labelled_images:
        yield Sign(
            "guesses",
            "Before adapting it was sure of hardly any box here, so it may have taught itself its own guesses. Check "
            "that the target shows the same kinds of object as the source.",
            is_grave=False,
        )
    elif new > _GROWTH * old and new * change["images"] >= 20:
        yield Sign(
            "growth",
            f"It draws {new:.1f} boxes an image, up from {old:.1f} before adapting. Either it has learnt a great deal, "
            "or it has taught itself false boxes.",
            is_grave=False,
        )
    if change["kept"] is not None and change["kept"] < _LEAST_KEPT:
        yield Sign(
            "collapse",
            f"It has kept only {change['kept']:.0%} of the boxes that it was sure of before adapting, and draws "
            f"{new:.1f} an image in place of {old:.1f}.",
        )


def _is_less_steady(survey: Survey) -> bool:
    """By more than chance, which is much if there are few boxes."""
    if survey.repeated is None or survey.before.get("repeated") is None:
        return False
    return survey.before["repeated"] - survey.repeated > max(_MOST_REPEATED_LOST, 2 * survey.before["repeated_error"])
