"""The only place that adjusts other packages. It runs on ``import mmda``, without torch or mmengine."""

import io
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmda.compat.ops import StandInOps

_PACKAGE = Path(__file__).parents[1]
CONFIG_DIR = _PACKAGE / ".mim" / "configs" if (_PACKAGE / ".mim").is_dir() else _PACKAGE.parent / "configs"


def install() -> None:
    if "mmengine.config" in sys.modules:
        _add_config_prefix()
    else:
        sys.meta_path.insert(0, _ConfigPrefixOnImport())
    if not has_compiled_ops():
        _add_stand_in_ops()
    sys.meta_path.insert(0, _MultimodalGuard())
    warnings.filterwarnings("ignore", "faster_coco_eval is not installed")
    # Python's default is "forkserver", and mmengine warns as it sets the "fork" that mmda's configs ask for.
    warnings.filterwarnings("ignore", "Multi-processing start method `fork`")
    # Their docstrings have invalid escapes, which show on the first import after an install by uv.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*\bmm(det|pretrain)\b")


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
    config = import_module("mmengine.config").Config
    locate = config._get_cfg_path

    def locate_with_mmda(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith("mmda::"):
            return str(CONFIG_DIR / cfg_path.removeprefix("mmda::")), None
        return locate(cfg_path, filename)

    config._get_cfg_path = staticmethod(locate_with_mmda)


class _ConfigPrefixOnImport:
    """Puts off `_add_config_prefix` until something imports mmengine, which takes longer than most refusals do."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "mmengine.config" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: Any) -> None:
                execute(module)
                _add_config_prefix()

            spec.loader.exec_module = execute_and_adjust
        return spec


def _add_stand_in_ops() -> None:
    # mmdet binds its ops once, on import, and falls back to stubs for good.
    if "mmdet.structures" in sys.modules and "mmcv._ext" not in sys.modules:
        raise ImportError("mmcv has no compiled ops here, so `import mmda` must come before any mmdet import.")
    ops = StandInOps("mmcv._ext")
    ops.__spec__ = ModuleSpec("mmcv._ext", loader=None)
    sys.modules.setdefault("mmcv._ext", ops)


class _MultimodalGuard:
    """Switches off mmpretrain's multimodal models, which mmdet imports and which fail under transformers 5."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "mmpretrain.models":
            return
        dependency: Any = import_module("mmpretrain.utils.dependency")
        version = import_module("importlib.metadata").version
        if dependency.WITH_MULTIMODAL and int(version("transformers").split(".")[0]) >= 5:
            dependency.WITH_MULTIMODAL = False
