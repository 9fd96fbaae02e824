"""Domain adaptation for MMDetection and MMEngine."""

from importlib import import_module
from typing import Any

from mmda import compat

__version__ = "0.1.0"

compat.install()


def __getattr__(name: str) -> Any:
    """``mmda.Predictor`` and ``mmda.ops`` load torch, so they wait until they are used."""
    if name == "Predictor":
        return import_module("mmda.deploy.predictor").Predictor
    if name == "ops":
        return import_module("mmda.ops")
    raise AttributeError(f"module 'mmda' has no attribute {name!r}")
