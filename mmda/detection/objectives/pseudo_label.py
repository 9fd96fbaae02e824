"""Self-training on the teacher's boxes."""

from collections.abc import Mapping

from torch import Tensor, nn

from mmda.detection.heads import on_pseudo_labels
from mmda.detection.step import STRONG, Step
from mmda.errors import InputError
from mmda.registry import MODELS


@MODELS.register_module()
class PseudoLabelLoss(nn.Module):
    """The detector's own losses on the strong target view, with the pseudo-labels as ground truth.

    An image with no pseudo-box trains as background. A batch with none counts for nothing, since a teacher that
    finds nothing at all is more likely blind than right; its losses are still computed, to keep all ranks in step.

    Args:
        weight: Lambda 1 of CCTF Eq. 9.
        term_weights: Further factors for single terms, such as ``dict(loss_bbox=0, loss_rpn_bbox=0)``.
    """

    def __init__(self, weight: float = 1.0, term_weights: Mapping[str, float] | None = None) -> None:
        super().__init__()
        self.weight = weight
        self.term_weights = dict(term_weights or {})

    def forward(self, step: Step) -> dict[str, Tensor]:
        samples = step.pseudo_labelled_samples()
        with on_pseudo_labels(step.model.student):
            losses = step.student_losses(STRONG, samples)
        if unknown := self.term_weights.keys() - losses.keys():
            raise InputError(f"term_weights names {sorted(unknown)}, but this detector's terms are {list(losses)}.")
        weight = self.weight if any(step.pseudo_labels.counts) else 0.0
        return {key: value * (weight * self.term_weights.get(key, 1.0)) for key, value in losses.items()}
