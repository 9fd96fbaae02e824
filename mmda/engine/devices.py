"""Choosing the device to run on, and explaining why a GPU cannot be used."""

import gc
import os
import subprocess
import sys
from functools import cache

import torch

from mmda.errors import InputError

_BUILDS = "https://pytorch.org/get-started"


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device called ``name``, or raise `InputError` if it does not work.

    The default is a CUDA GPU that works, and otherwise the CPU. Other accelerators, such as Apple's, lack some of
    torch's operators, so they are used only when named. Under a launcher, each process takes a GPU of its own.
    """
    if name is None:
        return _default_device()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"There is no device {name!r}. Use cpu, cuda, cuda:N or mps.") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise InputError(f"Cannot use {name}. {gpu_fault() or 'No NVIDIA GPU is visible.'}")
    if device.type == "cuda" and device.index is None:
        device = _own_gpu()
    if fault := _fault(device):
        raise InputError(f"Cannot use {name}. {fault}")
    return device


@cache  # So that the notice is printed once.
def _default_device() -> torch.device:
    if fault := gpu_fault():
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # The other ranks may have GPUs that work.
            raise InputError(f"{fault} Add --device cpu to run without GPUs.")
        print(f"Using the CPU. {fault}", file=sys.stderr)
    return _own_gpu() if torch.cuda.is_available() and not fault else torch.device("cpu")


def _own_gpu() -> torch.device:
    """Slurm may show each process one GPU, or all of the node's."""
    rank = next((os.environ[name] for name in ("LOCAL_RANK", "SLURM_LOCALID") if name in os.environ), None)
    if rank is None or torch.cuda.device_count() == 1:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cuda", int(rank))


def gpu_fault() -> str | None:
    """Say what keeps torch from using this machine's NVIDIA GPU, and how to mend it.

    Returns ``None`` if the GPU works, if there is none, or if ``CUDA_VISIBLE_DEVICES`` hides it.
    """
    if torch.cuda.is_available():
        return _fault(_own_gpu())
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (card := _installed_card()):
        return None
    if torch.version.cuda is None:
        return f"This machine has {card}, but torch {torch.__version__} has no CUDA. Install a CUDA build: {_BUILDS}."
    return (
        f"This machine has {card}, on which torch's CUDA {torch.version.cuda} does not start. Update the driver, or "
        f"install a torch built for the CUDA version that nvidia-smi shows: {_BUILDS}."
    )


def _installed_card() -> str | None:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = answer.partition("\n")[0].rpartition(", ")
    return f"the GPU {name} with driver {driver}" if name else None


def _fault(device: torch.device) -> str | None:
    """Run one kernel, since torch also reports a GPU as available when it has no code for it."""
    if device.type == "cuda" and device.index >= (count := torch.cuda.device_count()):
        return f"There is no GPU number {device.index}: {count} are visible, numbered from 0."
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # Each backend fails in its own way.
        reason = str(error).partition("\n")[0][:200]
        if "no kernel image" not in reason:
            return f"torch {torch.__version__} fails on {device}: {reason}"
        major, minor = torch.cuda.get_device_capability(device)
        return (
            f"torch {torch.__version__} has no code for the GPU {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}. "
            f"Install a build for it: {_BUILDS}."
        )
    return None


def release_memory() -> None:
    """Free the Runners that are no longer used, with their models and cache files.

    A Runner is full of reference cycles, so it would otherwise last until Python's next full collection.
    """
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
