"""Domain adaptation for MMDetection and MMEngine."""

from importlib import import_module
from typing import Any

from mmda import compat

__version__ = "0.1.0"

compat.install()


_LAZY = dict(
    detect="api.detect",
    count="api.count",
    evaluate="api.evaluate",
    Evaluation="evaluation.result",
    Run="api.run",
    Predictor="deploy.predictor",
    InputError="errors",
    StagedRunner="engine.stages",  # mmengine's root registry does not see ours, and looks the name up here instead.
)


def __getattr__(name: str) -> Any:
    """The API and ``mmda.ops`` load torch, so they wait until they are used."""
    if name in _LAZY:
        return getattr(import_module(f"mmda.{_LAZY[name]}"), name)
    if name == "ops":
        return import_module("mmda.ops")
    raise AttributeError(f"module 'mmda' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_LAZY]
