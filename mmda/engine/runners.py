"""Building a stock Runner for a stage, and reaching into it."""

import io
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner, set_random_seed
from tqdm import tqdm

from mmda.compat.loaders import stop_workers
from mmda.engine.checkpoints import load_weights, read_weights
from mmda.errors import InputError

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def model_of(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def dataset_meta(runner: Runner) -> dict[str, Any]:
    """Return the training set's metainfo. It has ``classes`` for detection."""
    return getattr(runner.train_dataloader.dataset, "metainfo", {})


class StartFrom(Hook):
    """Loads weights strictly, where the Runner's ``load_from`` only warns of those it could not find."""

    def __init__(self, path: str | Path) -> None:
        self.path = path

    def before_train(self, runner: Runner) -> None:
        state, meta = read_weights(self.path)
        theirs = list(meta.get("dataset_meta", {}).get("classes", ()))
        ours = dataset_meta(runner).get("classes", ())
        positions = {name.casefold(): index for index, name in enumerate(theirs)}
        load_weights(model_of(runner), state, self.path)
        if len(theirs) == len(ours) and any(positions.get(name.casefold(), i) != i for i, name in enumerate(ours)):
            raise InputError(f"{self.path} has its classes in another order. Set classes={theirs} in the config.")
        runner.logger.info(f"Started from {self.path}")


class ProgressBar(Hook):
    def __init__(self, name: str) -> None:
        self.name = name

    def before_train(self, runner: Runner) -> None:
        refresh = 0.2 if sys.stderr.isatty() else 30
        self.bar = tqdm(
            desc=self.name, total=runner.max_iters, initial=runner.iter, mininterval=refresh, maxinterval=60
        )

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.bar.total = runner.max_iters  # A time budget may change it.
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()


def build_runner(plain: dict[str, Any], folder: Path, name: str, quiet: bool = False) -> Runner:
    """Build a stock Runner that works in ``folder``. With ``quiet``, the terminal gets a progress bar and no log."""
    # Loggers and visualizers are singletons by name, so each stage needs its own.
    unique = f"{name}_{time.monotonic_ns()}"
    visualizer: dict[str, Any] = {"type": "Visualizer", **(plain.get("visualizer") or {}), "name": unique}
    backends = visualizer.get("vis_backends") or []
    if not any(backend["type"].endswith("LocalVisBackend") for backend in backends):
        visualizer["vis_backends"] = [*backends, dict(type="LocalVisBackend")]  # The report reads its curves there.
    plain = dict(plain, work_dir=str(folder), experiment_name=unique, visualizer=visualizer)
    if is_distributed():
        # Unlike mmengine's default, torch's puts the first rank's buffers on all, so its checkpoint is complete.
        wrapper = dict(find_unused_parameters=plain.get("find_unused_parameters", False))
        gpus = [torch.cuda.current_device()] if get_device() == "cuda" else None
        plain["model_wrapper_cfg"] = plain.get("model_wrapper_cfg") or dict(wrapper, device_ids=gpus)
    cfg = Config(plain, format_python_code=False)  # yapf takes a second for each log entry and checkpoint.
    with redirect_stdout(io.StringIO()) if quiet else nullcontext() as discarded:
        runner = Runner.from_cfg(cfg)
    if quiet:
        runner.logger.handlers = [handler for handler in runner.logger.handlers if handler.stream is not discarded]
        own_warnings = logging.StreamHandler()
        own_warnings.addFilter(lambda entry: entry.levelno >= logging.WARNING and entry.pathname.startswith(_PACKAGE))
        runner.logger.addHandler(own_warnings)
        if not runner.rank:
            runner.register_hook(ProgressBar(name))
    if runner.rank:
        # Ranks share the sampler's seed, but must not all draw the same augmentation on the device.
        set_random_seed(runner.seed + runner.rank)
    return runner


@contextmanager
def closing_runner(runner: Runner) -> Iterator[Runner]:
    """Afterwards, end its workers and close its log file, into which its logger would otherwise go on writing."""
    try:
        yield runner
    finally:
        stop_workers(runner)
        for handler in [handler for handler in runner.logger.handlers if isinstance(handler, logging.FileHandler)]:
            runner.logger.removeHandler(handler)
            handler.close()
