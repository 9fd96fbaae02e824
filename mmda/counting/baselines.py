"""The models that only comparisons need."""

from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmda import ops
from mmda.counting.heads import DenseHead
from mmda.counting.regressor import ImageRegressor, with_predictions
from mmda.data.views import ViewMaker
from mmda.registry import MODELS


@MODELS.register_module()
class DANNRegressor(ImageRegressor):
    """Ganin et al. (2016): one encoder learns the source labels and, by a reversed gradient, to hide the domain.

    It trains on a `DomainPair`. The reversal grows as ``tanh(step / ramp_steps)``.
    """

    training_only = ("discriminator", "steps")
    steps: Tensor
    data_preprocessor: nn.Module

    def __init__(self, *, domain_weight: float = 0.1, ramp_steps: int = 2000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        views = dict(source=dict(domain="source"), target=dict(domain="target"))
        self.data_preprocessor = ViewMaker(self.data_preprocessor, views)
        self.discriminator = DenseHead(self.head.in_channels, slope=0.01)
        self.domain_weight, self.ramp_steps = domain_weight, ramp_steps
        self.register_buffer("steps", torch.zeros(()))

    def loss(self, inputs: Any, samples: Any) -> dict[str, Tensor]:
        self.steps += 1
        features = self.extract_feat(torch.cat([inputs["source"], inputs["target"]]))
        scores = self.discriminator(ops.reverse_gradient(features, torch.tanh(self.steps / self.ramp_steps)))
        source, target = scores.chunk(2)
        domain = ops.discriminator_loss(
            source, target, "cross_entropy", torch.ones_like(source), torch.zeros_like(target)
        )
        return dict(
            self.supervised_loss(features.chunk(2)[0], samples["source"]), loss_domain=self.domain_weight * domain
        )


@MODELS.register_module()
class LabelMean(BaseModel):
    """The control that never looks at an image: it predicts the mean of its training labels."""

    task = "count"

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(()))

    def fit_labels(self, labels: Tensor) -> None:
        self.mean.data.copy_(labels.mean())

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "tensor") -> Any:
        counts = self.mean.expand(len(inputs))
        if mode == "loss":
            return dict(loss_mse=(counts - counts.new_tensor([sample.gt_count for sample in data_samples])).square())
        return counts if mode == "tensor" else with_predictions(data_samples, counts)
