"""Learning from a labelled stream."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmda.detection.step import SOURCE, SOURCE_WEAK, Step
from mmda.errors import InputError
from mmda.registry import MODELS


@MODELS.register_module()
class SupervisedLoss(nn.Module):
    """``weight`` times the detector's own losses against a stream's labels, averaged over the ``views`` that exist."""

    def __init__(self, views: Sequence[str] = (SOURCE, SOURCE_WEAK), weight: float = 1.0) -> None:
        super().__init__()
        self.views, self.weight = views, weight

    def forward(self, step: Step) -> dict[str, Tensor]:
        views = [view for view in self.views if view in step.inputs]
        if not views or not all(step.samples[view][0].get("labelled", True) for view in views):
            raise InputError(f"SupervisedLoss needs one of the views {list(self.views)}, made of a labelled stream.")
        losses = [step.student_losses(view, step.samples[view]) for view in views]
        return {key: sum(part[key] for part in losses) * (self.weight / len(views)) for key in losses[0]}  # type: ignore[misc]
