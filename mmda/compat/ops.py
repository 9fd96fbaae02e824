"""mmcv's compiled ops, from torchvision and plain torch. torch is imported only when one is called."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


class StandInOps(ModuleType):
    """Stands in for ``mmcv._ext``, with the signatures that ``mmcv.ops`` calls."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()
        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return _kernels().nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any) -> None:
        if options["pool_mode"] == 0:
            raise NotImplementedError(_missing_op("roi_align with pool_mode='max'"))
        grid = options["spatial_scale"], *output.shape[2:]
        sampling = options["sampling_ratio"], options["aligned"]
        output.copy_(_kernels().roi_align(features.float(), rois.float(), *grid, *sampling))

    @staticmethod
    def roi_align_backward(grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, result: Tensor, **options: Any) -> None:
        grid = options["spatial_scale"], *grad.shape[2:]
        sampling = options["sampling_ratio"], options["aligned"]
        result.copy_(_kernels()._roi_align_backward(grad.float(), rois.float(), *grid, *result.shape, *sampling))

    @staticmethod
    def sigmoid_focal_loss_forward(
        logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: Any
    ) -> None:
        output.copy_(_focal_loss(logits, labels, weight, **options))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, labels: Tensor, weight: Tensor, grad: Tensor, **options: Any
    ) -> None:
        _write_gradients(lambda x: _focal_loss(x, labels, weight, **options).sum(), [logits], [grad])

    @staticmethod
    def ms_deform_attn_forward(value: Tensor, shapes: Tensor, _starts: Tensor, *points: Tensor, **_: Any) -> Tensor:
        return _deformable_attention(value, shapes, *points)

    @staticmethod
    def ms_deform_attn_backward(value: Tensor, shapes: Tensor, _starts: Tensor, *rest: Tensor, **_: Any) -> None:
        locations, weights, grad, *results = rest
        inputs = [value, locations, weights]
        _write_gradients(lambda v, *points: (_deformable_attention(v, shapes, *points) * grad).sum(), inputs, results)

    def __getattr__(self, name: str) -> Callable[..., None]:
        # mmcv checks on import that every op exists, so a missing one can fail only when it is called.
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*_args: Any, **_kwargs: Any) -> None:
            raise NotImplementedError(_missing_op(name))

        return missing


def _kernels() -> Any:
    import_module("torchvision")
    return import_module("torch").ops.torchvision


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    if len(weight):
        raise NotImplementedError(_missing_op("sigmoid_focal_loss with class weights"))
    targets = labels[:, None] == import_module("torch").arange(logits.shape[1], device=logits.device)
    return import_module("torchvision.ops").sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)


def _deformable_attention(*inputs: Tensor) -> Tensor:
    return import_module("mmcv.ops.multi_scale_deform_attn").multi_scale_deformable_attn_pytorch(*inputs)


def _write_gradients(function: Callable[..., Tensor], inputs: list[Tensor], results: list[Tensor]) -> None:
    torch = import_module("torch")
    with torch.enable_grad():
        inputs = [tensor.detach().requires_grad_() for tensor in inputs]
        gradients = torch.autograd.grad(function(*inputs), inputs)
    for result, gradient in zip(results, gradients, strict=True):
        result.copy_(gradient)


def _missing_op(name: str) -> str:
    return (
        f"The op {name} needs an mmcv with compiled ops. Without them, mmda supplies only NMS, RoIAlign, "
        "focal loss and deformable attention."
    )
