"""The only place that adjusts other packages. It runs on ``import mmda`` and imports no torch."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mmengine.config import Config

if TYPE_CHECKING:
    from torch import Tensor

_PACKAGE = Path(__file__).parent
CONFIG_DIR = _PACKAGE / ".mim" / "configs" if (_PACKAGE / ".mim").is_dir() else _PACKAGE.parent / "configs"


def install() -> None:
    _add_config_prefix()
    if not has_compiled_ops():
        _add_torchvision_ops()
    sys.meta_path.insert(0, _MultimodalGuard())
    warnings.filterwarnings("ignore", "faster_coco_eval is not installed")


def add_safetensors_loader() -> None:
    """Lets mmengine, and so ``DetInferencer``, load an exported model. This imports torch."""
    from mmengine.runner.checkpoint import CheckpointLoader

    def load(filename: str, map_location: Any = None) -> dict[str, Any]:
        state, meta = import_module("mmda.engine.checkpoints").read_weights(filename)
        return dict(state_dict=state, meta=meta)

    CheckpointLoader.register_scheme(r"(?!\w+://).*\.safetensors$", load, force=True)


def import_datasets_quietly() -> None:
    """mmdet prints a notice about an optional package on import, which would precede every command's output."""
    with redirect_stdout(io.StringIO()):
        import_module("mmdet.datasets")


def has_compiled_ops() -> bool:
    mmcv = find_spec("mmcv")
    return mmcv is not None and PathFinder.find_spec("_ext", mmcv.submodule_search_locations) is not None


def _add_config_prefix() -> None:
    """Resolve ``mmda::`` bases. mmengine's own table would need a second copy of the configs in a checkout."""
    locate = Config._get_cfg_path

    def locate_with_mmda(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith("mmda::"):
            return str(CONFIG_DIR / cfg_path.removeprefix("mmda::")), None
        return locate(cfg_path, filename)

    Config._get_cfg_path = staticmethod(locate_with_mmda)


def _add_torchvision_ops() -> None:
    # mmdet binds its ops once, on import, and falls back to stubs for good.
    if "mmdet.structures" in sys.modules and "mmcv._ext" not in sys.modules:
        raise ImportError("mmcv has no compiled ops here, so `import mmda` must come before any mmdet import.")
    ops = _TorchvisionOps("mmcv._ext")
    ops.__spec__ = ModuleSpec("mmcv._ext", loader=None)
    sys.modules.setdefault("mmcv._ext", ops)


class _TorchvisionOps(ModuleType):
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


def _missing_op(name: str) -> str:
    return f"The op {name} needs an mmcv with compiled ops. Without them, mmda supplies only NMS and RoIAlign."


class _MultimodalGuard:
    """Switches off mmpretrain's multimodal models, which mmdet imports and which fail under transformers 5."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "mmpretrain.models":
            return
        dependency: Any = import_module("mmpretrain.utils.dependency")
        if dependency.WITH_MULTIMODAL and int(metadata.version("transformers").split(".")[0]) >= 5:
            dependency.WITH_MULTIMODAL = False
