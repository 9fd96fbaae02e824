"""Which detection methods fit the data that a user has, and the config that fits a method to that data."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from mmda.detection.sizing import ZOOM
from mmda.engine.config import overlay
from mmda.errors import InputError
from mmda.methods import DETECTION_METHODS, DETECTION_NETWORKS, check_method

_METHODS_FOR_ANY_MODEL = ("recommended", "mean_teacher", "fine_tune", "source_only")
_METHODS_WITHOUT_TARGET = ("fine_tune", "source_only")

_WITHOUT_SOURCE = dict(pair=dict(source=None), model=dict(views=dict(sup=None)))
_WITHOUT_LABELS = dict(pair=dict(labels=None), model=dict(views=dict(labels=None)))
_WITHOUT_BURN_IN = dict(stages=dict(burn_in=None))
_LABELS_VIEW = dict(domain="labels", zoom=ZOOM, steps=dict(strong=dict(_use_="strong")))
_WITH_LABELS = dict(pair=dict(labels=dict(_use_="datasets.labels")), model=dict(views=dict(labels=_LABELS_VIEW)))
_WITHOUT_TEACHER = dict(model=dict(objectives=None, views=dict(unsup_teacher=None, unsup_student=None)), selection=None)
WITH_OUTSIDE_LABELS: dict[str, Any] = dict(selection=dict(start_share=0))
"""What another model has taught is no echo of the teacher's own boxes, so all of it is kept."""


def check_request(method: str, network: str | None, **given: object) -> None:
    """Raise `InputError` unless ``method`` can learn from the inputs that are ``given``."""
    check_method(method, DETECTION_METHODS)
    has = {name for name, value in given.items() if value}
    refusals = {
        f"--network must be {' or '.join(DETECTION_NETWORKS)}.": network not in (None, *DETECTION_NETWORKS),
        "--model brings its own network, so leave out --network.": network and "model" in has,
        "Give --source, --model or --labels, to learn the classes from.": not has & {"source", "model", "labels"},
        f"The method {method} needs --target.": "target" not in has and method not in _METHODS_WITHOUT_TARGET,
        "The method fine_tune needs --labels.": method == "fine_tune" and "labels" not in has,
        "The method source_only learns from --source alone.": method == "source_only"
        and ("source" not in has or "labels" in has),
        f"The method {method} needs --source.": "source" not in has and method not in _METHODS_FOR_ANY_MODEL,
        f"With --model, the method must be one of {', '.join(_METHODS_FOR_ANY_MODEL)}.": "model" in has
        and method not in _METHODS_FOR_ANY_MODEL,
        f"The method {method} does not learn from boxes on the target, so not from --pseudo-labels.": "pseudo" in has
        and method in (*_METHODS_WITHOUT_TARGET, "aldi"),
    }
    if reason := next((reason for reason, applies in refusals.items() if applies), None):
        raise InputError(reason)


def method_settings(
    method: str, datasets: Mapping[str, Any], is_bounded: bool, labels_lack_a_class: bool
) -> tuple[str, dict[str, Any]]:
    """A method's base config, and the changes that fit it to those of the ``datasets`` that there are."""
    has = {role for role, entry in datasets.items() if entry}
    has_true_labels = bool(has & {"source", "labels"})
    if method == "recommended" and "model_labelled" in has and not has_true_labels:
        return "methods/source_free", _WITHOUT_BURN_IN
    changes: list[dict[str, Any]] = []
    if "model_labelled" in has:
        changes.append(dict(pair=dict(target=dict(_use_="datasets.model_labelled"))))
        changes += [WITH_OUTSIDE_LABELS] * (method == "recommended" and is_bounded)
    if method == "recommended" and {"source", "labels"} <= has:
        changes.append(dict(stages=dict(tune=_tuning(labels_lack_a_class))))
    elif "labels" in has:
        changes.append(_WITH_LABELS)
    if "source" not in has:
        changes.append(_WITHOUT_SOURCE)
    if {
        "source",
        "labels",
    } <= has and method != "recommended":  # The burn-in is then the same with any labels, and outlives a corrected box.
        changes.append(dict(stages=dict(burn_in=_WITHOUT_LABELS)))
    if method == "fine_tune":
        changes.append(dict(stages=dict(adapt=_WITHOUT_SOURCE)) if "source" in has else _WITHOUT_BURN_IN)
        changes.append(dict(strong=dict(erase=())))  # The same views as the default's, which it is the baseline of.
    if not has_true_labels:
        changes.append(_WITHOUT_BURN_IN)
    bases = dict(fine_tune="source_only", recommended="bounded_teacher" if is_bounded else "recommended")
    return f"methods/{bases.get(method, method)}", reduce(overlay, changes, {})


def _tuning(keeps_source: bool) -> dict[str, Any]:
    """A last stage on the few labels. The others do not see them, and so outlive a corrected box."""
    without_target = dict(pair=dict(target=None), model=dict(views=dict(sup=dict(steps=dict(style=None)))))
    return reduce(overlay, [_WITHOUT_TEACHER, without_target, _WITH_LABELS, {} if keeps_source else _WITHOUT_SOURCE])
