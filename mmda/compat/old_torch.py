"""What the torch of mmcv 2.1's time lacks."""

import pickle
import tarfile
import zipfile
from collections.abc import Mapping
from importlib import import_module, metadata
from types import SimpleNamespace
from typing import IO, Any

from mmengine.utils import digit_version

_VERSION = digit_version(metadata.version("torch").split("+")[0])[:2]
HAS_FUSED_OPTIMIZERS = _VERSION >= (2, 4)
HAS_SAFE_LOADING = _VERSION >= (2, 6)
"""Before that, ``weights_only`` could be got round, and could not be taught to skip mmengine's log history."""
HAS_ONNX_EXPORT = _VERSION >= (2, 6)

_HARMLESS = {
    "collections.OrderedDict", "collections.Counter", "_codecs.encode", "torch.Size",
    "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_parameter",
}  # fmt: skip


def restricted_pickle(file: IO[bytes], stand_ins: Mapping[str, type]) -> Any:
    """A ``pickle_module`` with which ``torch.load`` builds only tensors, plain data and ``stand_ins`` from ``file``."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            qualified = f"{module.replace('__builtin__', 'builtins')}.{name}"
            if qualified not in _HARMLESS and qualified not in stand_ins:
                raise pickle.UnpicklingError(f"{qualified} is not allowed")
            return stand_ins.get(qualified) or super().find_class(module, name)

    # torch opens TorchScript archives and its oldest format, a tar file, in ways of their own.
    scripted = zipfile.is_zipfile(file) and any("constants.pkl" in name for name in zipfile.ZipFile(file).namelist())
    file.seek(0)
    if scripted or tarfile.is_tarfile(file):
        raise pickle.UnpicklingError("an archive that can hold code")
    file.seek(0)
    return SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=lambda *a, **k: Unpickler(*a, **k).load())


def grad_scaler(device: Any, **options: Any) -> Any:
    """Return a ``GradScaler``. Before torch 2.3 there was one only for CUDA."""
    amp = import_module("torch.amp")
    if hasattr(amp, "GradScaler"):
        return amp.GradScaler(device.type, **options)
    return import_module("torch.cuda.amp").GradScaler(**options)
