"""Building a stock Runner for a stage, and reaching into it."""

import time
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from mmda.engine.checkpoints import load_weights, read_weights
from mmda.engine.config import overlay


def model_of(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


class StartFrom(Hook):
    """Loads weights strictly, where the Runner's ``load_from`` only warns of those it could not find."""

    def __init__(self, path: str | Path) -> None:
        self.path = path

    def before_train(self, runner: Runner) -> None:
        load_weights(model_of(runner), read_weights(self.path)[0], self.path)
        runner.logger.info(f"Started from {self.path}")


def build_runner(plain: dict[str, Any], folder: Path, name: str) -> Runner:
    # Loggers and visualizers are singletons by name, so each stage needs its own.
    unique = f"{name}_{time.monotonic_ns()}"
    plain = dict(plain, work_dir=str(folder), experiment_name=unique)
    if plain.get("visualizer"):
        plain = overlay(plain, dict(visualizer=dict(name=unique)))
    return Runner.from_cfg(Config(plain))
