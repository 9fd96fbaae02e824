"""The student-teacher pair that every detection method configures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Self

import torch
from mmdet.engine import MeanTeacherHook
from mmdet.models import AnchorFreeHead, SemiBaseDetector
from mmdet.models.roi_heads import BBoxHead
from mmdet.structures import SampleList
from mmengine.config import ConfigDict
from mmengine.hooks import Hook
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmda.data.appearance import same_size_groups
from mmda.detection.box_detectors import count_classes, fit_for_views
from mmda.detection.step import LABELS, SOURCE, Step, extract
from mmda.detection.teacher import TeacherEMAHook
from mmda.detection.thresholds import build_threshold
from mmda.engine.layout import channels_last
from mmda.engine.precision import mixed_precision
from mmda.engine.pretrained import load_pretrained
from mmda.errors import InputError
from mmda.registry import MODELS


class _BuiltTwice(dict):
    """A shallow copy is not enough: DETRs write into their head's config, and refuse it the second time."""

    def copy(self) -> ConfigDict:
        return deepcopy(ConfigDict(self))


@MODELS.register_module()
class DomainAdaptiveDetector(SemiBaseDetector):
    """A student trained on ``objectives``, and a teacher that labels the target and predicts.

    `TeacherEMAHook` moves the teacher.

    Args:
        detector: Any mmdet detector.
        objectives: Named losses. Unless they are named here, ``source`` and ``labels`` are a `SupervisedLoss` on the
            views ``sup`` and ``labels``, wherever those exist.
        views: How `ViewMaker` makes the views of a `DomainPair`. Without, they come from mmdet's ``MultiBranch``.
        pseudo_threshold: The score above which a teacher's box becomes a label. A pair is its value at the start and
            at the end of training; a dict builds a rule such as `AdaptiveThreshold`.
        uncertain_above: A teacher's box that scores more than this, but too little to be a label, is ignored instead
            of being trained as background.
        second_teacher: The indices of the classes that a model-labelled target has boxes of. With any, those boxes
            join the teacher's, instead of taking their place.
        frozen_norm: Keep all batch-norm statistics as they are, as a model that was trained on large batches needs.
        teacher_norm: ``"student"`` keeps the teacher's batch-norm statistics the average of the student's;
            ``"target"`` makes them follow the target images that it labels.
        label_noise: The share of pseudo-labels that get a random class, to study robustness (CCTF Figure 7).
        pretrained: The backbone's ImageNet weights: a file or a Hugging Face repository.
        precision: The dense layers' `arithmetic` in training: ``"auto"``, ``"bf16"``, ``"fp16"`` or ``"fp32"``.
        backbone: Has no effect. mmdet's ``init_detector`` needs this entry in every model's config.
    """

    task = "detect"
    training_only = ("objectives", "threshold", "stateful_steps")
    is_init: bool

    def __init__(
        self,
        detector: dict,
        *,
        objectives: Mapping[str, dict | None] | None = None,
        views: Mapping[str, dict | None] | None = None,
        pseudo_threshold: float | Sequence[float] | dict = 0.8,
        uncertain_above: float | None = None,
        second_teacher: Sequence[int] = (),
        frozen_norm: bool = False,
        label_noise: float = 0.0,
        teacher_norm: str = "student",
        pretrained: str | None = None,
        precision: str = "auto",
        data_preprocessor: dict | None = None,
        backbone: dict | None = None,
    ) -> None:
        if teacher_norm not in ("target", "student"):
            raise InputError(f"teacher_norm must be 'target' or 'student', not {teacher_norm!r}.")
        detector = _BuiltTwice(fit_for_views(detector))
        per_view: dict = (
            dict(type="mmda.ViewMaker", views=views) if views else dict(type="mmdet.MultiBranchDataPreprocessor")
        )
        per_view["data_preprocessor"] = detector.get("data_preprocessor")
        super().__init__(detector, ConfigDict(), ConfigDict(), data_preprocessor or per_view)
        objectives = {**_supervised_objectives(views), **(objectives or {})}
        self.objectives = nn.ModuleDict({name: MODELS.build(cfg) for name, cfg in objectives.items() if cfg})
        self.label_noise, self.uncertain_above, self.frozen_norm = label_noise, uncertain_above, frozen_norm
        self.second_teacher = second_teacher
        self.num_classes = count_classes(self.student)
        self.threshold = build_threshold(pseudo_threshold, self.num_classes)
        self.extract = extract
        self.teacher_norm = teacher_norm
        self.pretrained = pretrained
        self.precision = precision
        channels_last(self)

    def init_weights(self) -> None:
        if self.is_init:
            return
        self.student.init_weights()
        if self.pretrained:
            load_pretrained(self.student.backbone, self.pretrained)
        self.teacher.load_state_dict(self.student.state_dict())
        self.is_init = True

    def check_hooks(self, hooks: Iterable[Hook]) -> None:
        """Refuse to train without a hook that moves the teacher, since the teacher is what a run delivers."""
        updates = sum(isinstance(hook, TeacherEMAHook | MeanTeacherHook) for hook in hooks)
        if updates > 1:
            raise InputError("Two hooks update the teacher. Set method_hooks.teacher=None to keep only your own.")
        if not updates:
            raise InputError("No hook updates the teacher. Add dict(type='mmda.TeacherEMAHook') to custom_hooks.")

    def compile_dense_parts(self) -> None:
        """Training's backbone and neck passes. A second image size makes their shapes dynamic, once."""
        self.extract = torch.compile(extract)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        for module in self.student.modules() if self.frozen_norm else ():
            if isinstance(module, _BatchNorm):
                module.eval()
        if self.teacher_norm == "target":
            for ours, students in zip(self.teacher.modules(), self.student.modules(), strict=True):
                if isinstance(ours, _BatchNorm):
                    ours.train(students.training)
        return self

    def loss(self, inputs: dict[str, Tensor], data_samples: dict[str, SampleList]) -> dict[str, Tensor]:
        """The terms of every objective (CCTF Eq. 9). Keys without ``loss`` are only logged."""
        step = Step(self, inputs, data_samples)
        losses: dict[str, Tensor] = {}
        with mixed_precision(self._heads(), self.precision, next(iter(inputs.values())).device):
            for name, objective in self.objectives.items():
                losses |= {f"{name}.{key}": value for key, value in objective(step).items()}
        return losses | step.statistics()

    def test_step(self, data: dict) -> list:
        """Only images of one size go through together, since padding would change the detections."""
        samples: dict[int, object] = {}
        for members in same_size_groups(data["inputs"]):
            part = {key: [data[key][i] for i in members] for key in ("inputs", "data_samples")}
            samples |= dict(zip(members, super().test_step(part), strict=True))
        return [samples[i] for i in range(len(samples))]

    val_step = test_step

    def _heads(self) -> Iterator[nn.Module]:
        for network in (self.student, self.teacher):
            yield from (module for module in network.modules() if isinstance(module, BBoxHead | AnchorFreeHead))
            if hasattr(network, "rpn_head"):
                yield network.rpn_head
            if hasattr(network, "dense_parts"):
                yield from network.dense_parts()


def _supervised_objectives(views: Mapping[str, dict | None] | None) -> dict[str, dict | None]:
    """mmdet's ``MultiBranch`` data, which has no ``views``, always has a source."""
    source = dict(type="mmda.SupervisedLoss") if not views or views.get(SOURCE) else None
    return dict(
        source=source, labels=dict(type="mmda.SupervisedLoss", views=[LABELS]) if views and views.get(LABELS) else None
    )
