"""The metrics of the leaf counting challenges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmda.registry import METRICS


@METRICS.register_module()
class CountMetric(BaseMetric):
    """Statistics of the difference in count, ``DiC = truth - prediction``. Deviations are the population's.

    For a model with intervals, ``coverage`` is the percentage of them that hold the truth. A `DensityCounter` also
    gets the percentage of ``unfamiliar`` images and, where the labels tell classes apart, each one's ``MSE/NAME``.

    Args:
        rounded: Round predictions first, as the paper does. ``None`` does so if every label is a whole number.
    """

    def __init__(self, rounded: bool | None = None, prefix: str = "", **kwargs: Any) -> None:
        self.default_prefix = prefix
        super().__init__(**kwargs)
        self.rounded = rounded

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            interval = sample.get("pred_interval", (np.nan, np.nan))
            parts = zip(sample.get("pred_by_class", {}).items(), sample.get("class_counts") or (), strict=False)
            by_class = {name: (truth, count) for (name, count), truth in parts}
            row = float(sample["gt_count"]), sample["pred_count"], *interval, sample.get("is_unfamiliar", np.nan)
            self.results.append((row, by_class))

    def compute_metrics(self, results: list) -> dict[str, float]:
        truth, predicted, low, high, unfamiliar = np.array([row for row, _ in results]).T
        rounded = np.all(truth % 1 == 0) if self.rounded is None else self.rounded
        errors = truth - (predicted.round() if rounded else predicted)
        scores = {
            "MSE": np.mean(errors**2),
            "AbsDiC": np.abs(errors).mean(),
            "AbsDiC_std": np.abs(errors).std(),
            "DiC": errors.mean(),
            "DiC_std": errors.std(),
            "agreement": 100 * np.mean(errors == 0),
            "images": len(errors),
        }
        if truth.var() > 0:
            scores["R2"] = 1 - scores["MSE"] / truth.var()
        if not np.isnan(low).any():
            scores |= dict(coverage=100 * np.mean((low <= truth) & (truth <= high)), interval_width=np.mean(high - low))
        if not np.isnan(unfamiliar).any():
            scores["unfamiliar"] = 100 * unfamiliar.mean()
        labelled = [by_class for _, by_class in results if by_class]
        for name in labelled[0] if labelled else ():
            truth, predicted = np.array([by_class[name] for by_class in labelled]).T
            scores[f"MSE/{name}"] = np.mean((truth - (predicted.round() if rounded else predicted)) ** 2)
        return {name: float(score) for name, score in scores.items()}
