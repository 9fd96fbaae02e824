"""From an image to a real number."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement
from torch import Tensor

from mmda.engine.layout import channels_last
from mmda.engine.precision import arithmetic
from mmda.engine.pretrained import load_pretrained
from mmda.engine.runners import model_of
from mmda.errors import InputError
from mmda.registry import HOOKS, MODELS

Samples = Sequence[BaseDataElement]
_TO_UNIT_RANGE = dict(type="mmengine.ImgDataPreprocessor", mean=[127.5] * 3, std=[127.5] * 3, bgr_to_rgb=True)


@MODELS.register_module()
class ImageRegressor(BaseModel):
    """A backbone, average pooling and a head. It reads ``gt_count`` from each sample and sets ``pred_count``.

    The head works on labels normalised from ``label_range`` to [0, 1]. The range is saved with the weights.

    Args:
        backbone: Any mmpretrain backbone, ``TIMMBackbone`` included.
        head: Such as ``dict(type="mmda.DenseHead", in_channels=2048)``.
        label_range: `LabelRangeHook` sets it from the training labels.
        frozen: ``"backbone"`` or ``"head"``: a part whose weights and batch-norm statistics must not change.
        pretrained: The backbone's ImageNet weights: a file or a Hugging Face repository.
        precision: The backbone's `arithmetic` in training: ``"auto"``, ``"bf16"``, or plain ``"fp32"`` as in
            prediction.
    """

    task = "count"
    label_range: Tensor

    def __init__(
        self,
        backbone: dict,
        head: dict,
        *,
        label_range: Sequence[float] = (0.0, 1.0),
        frozen: str | None = None,
        pretrained: str | None = None,
        precision: str = "auto",
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or _TO_UNIT_RANGE)
        self.backbone = channels_last(MODELS.build(backbone))
        self.head = MODELS.build(head)
        self.register_buffer("label_range", torch.tensor(label_range, dtype=torch.float32))
        self.pretrained, self.precision = pretrained, precision
        self.objective: Callable[[Tensor], dict[str, Tensor]] | None = None
        """Takes the place of the supervised loss, given the batch's features."""
        self.freeze(frozen)

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained:
            load_pretrained(self.backbone, self.pretrained)

    def freeze(self, part: str | None) -> None:
        if part not in (None, "backbone", "head"):
            raise InputError(f"frozen must be 'backbone', 'head' or None, not {part!r}.")
        self.frozen = part
        if part:
            self.get_submodule(part).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            self.get_submodule(self.frozen).eval()
        return self

    def fit_labels(self, labels: Tensor) -> None:
        self.label_range.copy_(torch.stack(labels.aminmax()))

    def extract_cells(self, inputs: Tensor, precision: str | None = None) -> Tensor:
        """The backbone's last map as ``(N, h, w, D)``, in fp32. Tokens are one row."""
        with arithmetic(precision or self.precision, inputs.device):
            maps = self.backbone(inputs.contiguous(memory_format=torch.channels_last))
        last = (maps[-1] if isinstance(maps, tuple | list) else maps).float()
        # Convolutional maps have their channels first; tokens, and the maps of some transformers, have them last.
        if last.ndim == 4 and last.shape[1] == self.head.in_channels:
            return last.permute(0, 2, 3, 1)
        if last.shape[-1] != self.head.in_channels:
            raise InputError(
                f"The head takes {self.head.in_channels} channels; the backbone gives {list(last.shape[1:])}."
            )
        return last if last.ndim == 4 else last.reshape(len(last), 1, -1, last.shape[-1])

    def extract_feat(self, inputs: Tensor, precision: str | None = None) -> Tensor:
        """``(N, D)`` features, in fp32."""
        return self.extract_cells(inputs, precision).mean((1, 2))

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        if mode == "loss":
            return self.loss(inputs, data_samples)
        low, high = self.label_range
        counts = low + (high - low) * self.head(self.extract_feat(inputs, "fp32"))
        counts = torch.where(low >= 0, counts.clamp(min=0), counts)  # Negative only if a training label was.
        return counts if mode == "tensor" else with_predictions(data_samples, counts)

    def loss(self, inputs: Tensor, samples: Samples) -> dict[str, Tensor]:
        """``inputs`` are images or, from `HeadTrainLoop`, their ``(N, D)`` features."""
        features = inputs if inputs.ndim == 2 else self.extract_feat(inputs)
        return self.objective(features) if self.objective else self.supervised_loss(features, samples)

    def supervised_loss(self, features: Tensor, samples: Samples) -> dict[str, Tensor]:
        low, high = self.label_range
        labels = features.new_tensor([float(sample.gt_count) for sample in samples])
        return self.head.loss(features, (labels - low) / torch.where(high > low, high - low, 1))


def with_predictions(samples: Samples | None, counts: Tensor) -> Samples:
    samples = samples or [BaseDataElement() for _ in counts]
    for sample, count in zip(samples, counts.tolist(), strict=True):
        sample.pred_count = count
    return samples


@HOOKS.register_module()
class LabelRangeHook(Hook):
    """Fits the model's label range to this stage's training labels, and to nothing else."""

    def before_train(self, runner: Runner) -> None:
        dataset = runner.train_dataloader.dataset
        dataset = getattr(dataset, "streams", {}).get("source", dataset)
        model_of(runner).fit_labels(torch.tensor([dataset.get_data_info(i)["gt_count"] for i in range(len(dataset))]))
