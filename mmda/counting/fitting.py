"""What a `DensityCounter` fits in closed form, before and after each stage."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from scipy import stats

from mmda.counting.canvases import CountCanvases, picture_of
from mmda.counting.density import DensityCounter
from mmda.counting.scaling import zoom_of
from mmda.data.images.pictures import Picture, zoomed_size
from mmda.density.familiarity import fit_familiarity, novelty
from mmda.density.intervals import LEVEL, error_scale
from mmda.density.tiling import Tally, tally_pictures
from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.files import content_digest
from mmda.registry import DATASETS, HOOKS
from mmda.sampling import evenly

_CALIBRATED_ON, _HELD_OUT_PER_FOLD, _MOST_UNLABELLED = 50, 100, 100
_MOST_UNLABELLED_PIXELS = 2048**2


@HOOKS.register_module()
class DensityFitHook(Hook):
    """Calibrates the counts of a stage that trains on `CountCanvases`, and stores the model's facts.

    Each class's density is scaled so that its counts of the training images add up to their labels: before training,
    so that the first gradients go into what to count, and after it, since the training images were augmented.
    With several folds, the held-out errors then set the intervals, and the folds' weights are averaged.

    Args:
        images: A dataset of unlabelled images, which also count as familiar if they are near the labelled ones.
        narrowing: Of the intervals, for what the stage after the cross-validation learns from all the labels.
        again: ``False`` leaves out the calibration after training.
    """

    priority = "BELOW_NORMAL"

    def __init__(self, images: dict | None = None, narrowing: float = 0.9, again: bool = True) -> None:
        self.images, self.narrowing, self.again = images, narrowing, again

    def before_train(self, runner: Runner) -> None:
        model, dataset = model_of(runner), runner.train_dataloader.dataset
        if runner.iter == 0:
            _calibrate(model, dataset, 0, range(len(dataset)), most=10)
            for network in model.other_folds:
                network.load_state_dict(model.network.state_dict())

    def after_train(self, runner: Runner) -> None:
        model, dataset = model_of(runner), runner.train_dataloader.dataset
        tallies = []
        for fold in range(dataset.folds):
            tallies += _calibrate(model, dataset, fold, dataset.trained_on(fold), applied=self.again)
        model.facts |= dict(scale=dataset.scale._asdict(), sigma=dataset.sigma or model.facts["sigma"])
        if dataset.folds > 1:
            model.facts |= _cross_validated(model, dataset, self.narrowing)
            _merge_folds(model)
            return
        is_marked = (i["marks"] is not None and (len(model.classes) < 2 or i["class_counts"]) for i in dataset.images)
        usual = sorted(dataset.images, key=lambda image: math.prod(image["size"]))[len(dataset) // 2]
        model.facts |= dict(
            usual_size=zoomed_size(usual["size"], zoom_of(usual, dataset.scale)),
            familiarity=_familiarity([t.descriptors for t in tallies], self._unlabelled_descriptors(model, dataset)),
            localises=model.facts["localises"] or any(is_marked),
            seen=sorted({*model.facts["seen"], *(content_digest(image["img_path"]) for image in dataset.images)}),
        )

    def _unlabelled_descriptors(self, model: DensityCounter, dataset: CountCanvases) -> list[np.ndarray]:
        """Only of images whose zoom follows from their size, and that are not among the labelled ones."""
        if not self.images:
            return []
        unlabelled = DATASETS.build(self.images)
        known = {content_digest(image["img_path"]) for image in dataset.images}

        def zoomed(image: dict) -> list[tuple[Picture, float]]:
            try:
                picture = picture_of(image)
            except InputError:  # One damaged image must not cost a finished stage.
                return []
            zoom = dataset.scale.zoom_for(picture.size, picture.pixel_size)
            return [(picture, zoom)] if zoom and math.prod(picture.size_at(zoom)) <= _MOST_UNLABELLED_PIXELS else []

        infos = map(unlabelled.get_data_info, evenly(range(len(unlabelled)), _MOST_UNLABELLED))
        pictures = (pair for info in infos if content_digest(info["img_path"]) not in known for pair in zoomed(info))
        return [tally.descriptors for tally in tally_pictures(pictures, model.on_arrays)]


def _familiarity(labelled: list[np.ndarray], unlabelled: list[np.ndarray]) -> dict[str, Any] | None:
    """The network learns nothing from unlabelled images, so only those that are like the labelled ones take part."""

    def fitted(images: list[np.ndarray]) -> dict[str, Any] | None:
        # The windows of one or two large images stand in for images.
        return fit_familiarity(images if len(images) >= 3 else list(np.concatenate(images)[:, None]))

    known = fitted(labelled)
    return fitted(labelled + [windows for windows in unlabelled if not known or novelty(windows, known) <= 1])


def _tallies(model: DensityCounter, dataset: CountCanvases, fold: int, indices: Sequence[int]) -> list[Tally]:
    """Every rank reads all images, so that all get the same result."""
    pictures = ((picture_of(dataset.images[i]), zoom_of(dataset.images[i], dataset.scale)) for i in indices)
    return list(tally_pictures(pictures, partial(model.on_arrays, fold=fold)))


def _truths(images: Sequence[dict], classes: int) -> np.ndarray:
    """``(N, 1 + C)``: each image's total and its count of each class, which is NaN if its labels do not say."""
    unknown = [math.nan] * classes
    return np.array(
        [[i["gt_count"], *(i["class_counts"] or (unknown if classes > 1 else [i["gt_count"]]))] for i in images]
    )


def _calibrate(
    model: DensityCounter,
    dataset: CountCanvases,
    fold: int,
    indices: Sequence[int],
    most: int = _CALIBRATED_ON,
    applied: bool = True,
) -> list[Tally]:
    """A class that no image has a count of is scaled as the total is. Both sums get one more object, for rare ones."""
    tallies = _tallies(model, dataset, fold, indices := evenly(indices, most))
    counts = np.array([np.append(tally.counts.sum(), tally.counts) for tally in tallies])
    truths = _truths([dataset.images[i] for i in indices], counts.shape[1] - 1)
    is_known = ~np.isnan(truths)
    factors = (np.nansum(truths, 0) + 1) / (np.sum(counts * is_known, 0) + 1)
    if applied:
        model.networks[fold].head.multiply(torch.tensor(np.where(is_known.any(0), factors, factors[0])[1:]).float())
    return tallies


def _cross_validated(model: DensityCounter, dataset: CountCanvases, narrowing: float) -> dict[str, Any]:
    """The facts that come from each fold's errors on its held-out images.

    An image that an earlier stage or run has learnt from is not held out of anything, so it is passed over.
    """
    seen, counts, images = set(model.facts["seen"]), [], []
    for fold in range(dataset.folds):
        unseen = [i for i in range(len(dataset)) if content_digest(dataset.images[i]["img_path"]) not in seen]
        held_out = evenly(sorted({*unseen} - {*dataset.trained_on(fold)}), _HELD_OUT_PER_FOLD)
        counts += [np.append(t.counts.sum(), t.counts) for t in _tallies(model, dataset, fold, held_out)]
        images += [dataset.images[i] for i in held_out]
    if len(images) < 2:
        return {}
    predicted, classes = np.array(counts), len(counts[0]) - 1
    labels = np.nan_to_num(_truths(dataset.images, classes))
    typical, most = labels.mean(0), labels.max(0)
    truths = _truths(images, classes)
    errors = (predicted - truths) / error_scale(predicted, typical, most)
    factors = [interval_factor(column if np.isfinite(column).any() else errors[:, 0]) for column in errors.T]
    return dict(
        intervals=dict(factor=[narrowing * factor for factor in factors], typical=typical.tolist(), most=most.tolist()),
        held_out=dict(truth=truths[:, 0].tolist(), predicted=predicted[:, 0].tolist()),
    )


def interval_factor(errors: np.ndarray) -> float:
    """The root mean square of the finite errors, times Student's quantile, which allows for how few they are."""
    errors = errors[np.isfinite(errors)]
    return float(np.sqrt(np.mean(errors**2)) * stats.t.ppf((1 + LEVEL) / 2, len(errors)))


@torch.no_grad()
def _merge_folds(model: DensityCounter) -> None:
    """Networks that were fine-tuned briefly from one start can be averaged (Wortsman et al., 2022)."""
    for parameters in zip(*(network.parameters() for network in model.networks), strict=True):
        parameters[0].copy_(torch.stack(parameters).mean(0))
    del model.other_folds[:]
