"""``python -m mmda doctor``."""

import argparse
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from mmda.compat import CONFIG_DIR, has_compiled_ops
from mmda.compat.packages import installed_stack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> None:
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("packages", _packages, "Make a new virtual environment, and `pip install` mmda's folder in it."),
        (
            "OpenCV",
            _opencv,
            "Install libGL (`apt-get install libgl1 libglib2.0-0`), or reinstall opencv-python-headless.",
        ),
        ("torchvision", _torchvision, "Install torch and torchvision together: `pip install -U torch torchvision`."),
        ("device", _device, "Install the torch build that matches your driver, from https://pytorch.org."),
        ("detector", _detector, "Mend the failures above, or reinstall mmda in a new virtual environment."),
        ("mim", _mim, "Install mmda with pip: mim finds it only as an installed package."),
    ]
    failures = 0
    for name, check, remedy in checks:
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:  # A broken install can fail in any way.
            failures += 1
            print(f"FAILED  {name}: {error}\n        {remedy}", flush=True)
    if failures:
        sys.exit(f"{failures} check(s) failed.")


def _packages() -> str:
    return ", ".join(f"{name} {version}" for name, version in installed_stack().items())


def _opencv() -> str:
    return import_module("cv2").__version__


def _torchvision() -> str:
    torch, torchvision = import_module("torch"), import_module("torchvision")
    torchvision.ops.nms(torch.zeros(1, 4), torch.zeros(1), 0.5)
    return f"{torchvision.__version__} with torch {torch.__version__}"


def _device() -> str:
    import torch

    from mmda.engine.precision import uses_bf16

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.ones(1, device=device).sum().item()
    name = torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} thread(s)"
    return f"{name}; trains in {'bf16' if uses_bf16('auto', device) else 'fp32'}"


def _detector() -> str:
    import torch
    from mmcv.ops import RoIAlign

    import_module("mmda.registry").MODELS.get("DomainAdaptiveDetector")
    RoIAlign(2)(torch.ones(1, 1, 4, 4, requires_grad=True), torch.tensor([[0.0, 0, 0, 3, 3]])).sum().backward()
    return f"mmdet imports, with {'compiled mmcv ops' if has_compiled_ops() else 'stand-ins for the compiled ops'}"


def _mim() -> str:
    root = import_module("mim.utils").get_installed_path("mmda")
    if not any(Path(root, folder, "tools", "train.py").is_file() for folder in (".", ".mim")):
        raise RuntimeError(f"no tools/train.py under {root}")
    return f"finds the tools; the configs are in {CONFIG_DIR}"
