"""What a `LocalCounter` fits in closed form."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmda.engine.runners import model_of
from mmda.ops.intervals import interval_factor
from mmda.registry import HOOKS


@HOOKS.register_module()
class CountUnitHook(Hook):
    """Before a stage trains, scales the model so that its counts of ``images``, a loader, add up to their labels.

    The first gradients then go into what to count, not how much.
    """

    priority = "BELOW_NORMAL"  # After the label range is set.

    def __init__(self, images: dict) -> None:
        self.images = images

    def before_train(self, runner: Runner) -> None:
        if runner.iter == 0:
            model = model_of(runner)
            counts, labels = _counts_and_labels(runner, self.images)
            wanted = (labels - model.floor).mean().clamp(min=model.typical / 100)
            model.unit *= wanted / (counts - model.floor).mean().clamp(min=1e-12)


@HOOKS.register_module()
class IntervalHook(Hook):
    """After a stage, sets the width of the intervals from the errors on ``images``, a loader that it never saw."""

    def __init__(self, images: dict, level: float = 0.9) -> None:
        self.images, self.level = images, level

    def after_train(self, runner: Runner) -> None:
        model = model_of(runner)
        counts, labels = _counts_and_labels(runner, self.images)
        model.interval_factor.copy_(interval_factor((counts - labels) / model.error_scale(counts), self.level))


@torch.no_grad()
def _counts_and_labels(runner: Runner, loader: dict) -> tuple[Tensor, Tensor]:
    """Every rank reads all images, so that all get the same result."""
    model = model_of(runner).eval()
    samples = [s for batch in runner.build_dataloader(dict(loader, sampler=None)) for s in model.test_step(batch)]
    model.train()
    counts, labels = model.unit.new_tensor([(sample.pred_count, sample.gt_count) for sample in samples]).T
    return counts, labels
