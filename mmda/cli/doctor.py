"""``python -m mmda doctor``."""

import argparse
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from mmda.compat import CONFIG_DIR, has_compiled_ops
from mmda.compat.packages import installed_stack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """``doctor`` has no arguments."""


def run(args: argparse.Namespace) -> None:
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("packages", _packages, "Make a new virtual environment, and `pip install` mmda's folder in it."),
        (
            "OpenCV",
            _opencv,
            "Install libGL (`apt-get install libgl1 libglib2.0-0`), or reinstall opencv-python-headless.",
        ),
        ("torchvision", _torchvision, "Install torch and torchvision together: `pip install -U torch torchvision`."),
        ("device", check_device, "Until that is mended, use --device cpu."),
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


def check_device() -> str:
    """Run torch's and torchvision's kernels on the default device, and describe it."""
    import torch

    from mmda.engine.devices import choose_device, gpu_fault
    from mmda.engine.precision import fastest_precision

    if fault := gpu_fault():
        raise RuntimeError(fault)
    device, name = choose_device(), f"CPU, {torch.get_num_threads()} thread(s)"
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        name = f"{card.name}, {card.total_memory / 2**30:.0f} GiB"
        # torchvision's kernels are built apart from torch's, and may lack CUDA.
        import_module("torchvision.ops").nms(torch.zeros(1, 4, device=device), torch.zeros(1, device=device), 0.5)
    apple = "; --device mps tries Apple's GPU" if torch.backends.mps.is_available() else ""
    return f"{name}; trains in {fastest_precision(device)}{apple}"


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
