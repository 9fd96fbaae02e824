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
    """Scales the model so that its counts of ``images``, a loader, add up to their labels.

    It does so before training, so that the first gradients go into what to count and not how much. With ``again``,
    it repeats that at the end, since the training images were augmented and these are not.
    """

    priority = "BELOW_NORMAL"  # After the label range is set.

    def __init__(self, images: dict, again: bool = True) -> None:
        self.images, self.again = images, again

    def before_train(self, runner: Runner) -> None:
        if runner.iter == 0:
            self._rescale(runner)

    def after_train(self, runner: Runner) -> None:
        if self.again:
            self._rescale(runner)

    def _rescale(self, runner: Runner) -> None:
        model = model_of(runner)
        counts, labels = _counts_and_labels(runner, self.images)
        wanted = (labels - model.floor).mean().clamp(min=model.typical / 100)
        model.unit *= wanted / (counts - model.floor).mean().clamp(min=1e-12)


@HOOKS.register_module()
class IntervalHook(Hook):
    """After a stage, sets the width of the intervals from the errors on ``images``, a loader that it never saw.

    ``narrowing`` allows for the stage that follows. With twice the labels, a squared error that falls with their root
    shrinks an interval by the default.
    """

    priority = "LOW"  # After the last change to the model.

    def __init__(self, images: dict, level: float = 0.9, narrowing: float = 2**-0.25) -> None:
        self.images, self.level, self.narrowing = images, level, narrowing

    def after_train(self, runner: Runner) -> None:
        model = model_of(runner)
        counts, labels = _counts_and_labels(runner, self.images)
        errors = (counts - labels) / model.error_scale(counts)
        model.interval_factor.copy_(self.narrowing * interval_factor(errors, self.level))


@torch.no_grad()
def _counts_and_labels(runner: Runner, loader: dict) -> tuple[Tensor, Tensor]:
    """Every rank reads all images, so that all get the same result."""
    model = model_of(runner).eval()
    samples = [s for batch in runner.build_dataloader(dict(loader, sampler=None)) for s in model.test_step(batch)]
    model.train()
    counts, labels = model.unit.new_tensor([(sample.pred_count, sample.gt_count) for sample in samples]).T
    return counts, labels
