"""Runs the stages of a config, each as a stock Runner in its own folder."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mmengine.config import Config
from mmengine.dist import barrier, broadcast_object_list, is_main_process
from mmengine.runner import Runner

from mmda import __version__
from mmda.compat.devices import runners_on
from mmda.engine.checkpoints import load_weights, read_weights, save_weights
from mmda.engine.config import config_text
from mmda.engine.devices import choose_device, release_memory
from mmda.engine.distributed import join_group
from mmda.engine.plan import Stage, explained_missing_data, plain_config, plan_stages
from mmda.engine.precision import without_tf32
from mmda.engine.resume import Stopwatch, checkpoints_in, preemptible
from mmda.engine.runners import build_runner, closing_runner, dataset_meta, model_of
from mmda.engine.training import training_runner, without_start
from mmda.engine.trial import choose_micro_batches
from mmda.engine.unpickling import plain_loading
from mmda.engine.workdir import (
    CONFIG,
    INPUTS,
    RECORD,
    RESULTS,
    WEIGHTS,
    adopt_version_1,
    claimed,
    read_record,
    record_text,
    run_files,
    set_aside,
    superseded_work,
)
from mmda.errors import InputError, is_out_of_memory
from mmda.files import write_text
from mmda.registry import RUNNERS


@RUNNERS.register_module()
class StagedRunner:
    """Trains the stages of ``cfg.stages`` in turn, and tests the model that the top level describes.

    A stage is skipped if it is done under the same config, resumed if ``cfg.resume`` allows, and otherwise started
    from the weights of the stage before. Other work in the folder is an error, unless ``cfg.overwrite`` sets it aside.
    ``cfg.device`` names the device; on an accelerator, each stage's step is tried before the first stage begins.
    """

    def __init__(self, cfg: Config, quiet: bool = False) -> None:
        """With ``quiet``, the log goes only to its file and the terminal shows progress bars."""
        self.cfg, self.quiet = cfg, quiet
        self.work_dir = Path(cfg.work_dir).absolute()
        self.smoke, self.overwrite = bool(cfg.get("smoke")), bool(cfg.get("overwrite"))
        self.just_trained: set[str] = set()
        """The fingerprints of stages that this same command has trained, which count as done even in a smoke run."""
        self.device = choose_device(cfg.get("device"))
        join_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}), self.device)

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        return cls(cfg)

    @cached_property
    def planned(self) -> list[Stage]:
        """The stages. Reading this checks the data, and writes nothing."""
        with runners_on(self.device):
            return plan_stages(self.cfg)

    @cached_property
    def stages(self) -> list[Stage]:
        """The `planned` stages, after a check that the work directory may take them."""
        self._superseded(self.planned)
        return self.planned

    def is_trained(self, stage: Stage) -> bool:
        """Return True if the stage's folder holds its finished weights, whatever else the work directory holds."""
        record = _shared_record(stage, with_version=True)
        return self._is_done(stage, record) and stage.matches(record)

    def train_first_stage(self) -> None:
        """Train only the first stage, and leave its scoring to a later `train`."""
        self.clear_the_way()
        self.micro_batches, stage = self._fitting_micro_batches(), self.stages[0]
        with self._working_on(stage):
            if not self._is_done(stage, record := self._record_so_far(stage)):
                self._remove_smoke_files(stage, record)
                with self._claiming_smoke_files(stage.folder):
                    self._train(stage, then_test=False)
        self.just_trained.add(stage.fingerprint)

    def clear_the_way(self) -> None:
        """Set aside the earlier work that this run supersedes."""
        stages = self.stages
        barrier()
        if is_main_process():
            adopt_version_1(self.work_dir)
            set_aside(self.work_dir, self._superseded(stages))
        barrier()

    def train(self) -> dict[str, Any]:
        """Train and score every stage that is not yet done, and return the contents of ``results.json``."""
        self.clear_the_way()
        self.micro_batches = self._fitting_micro_batches()
        records = {}
        for stage in self.stages:
            folder = os.path.relpath(stage.folder, self.work_dir)
            with self._working_on(stage):
                records[stage.name] = dict(self._run_stage(stage), folder=folder)
        final = self.stages[-1]
        results = dict(
            mmda_version=__version__,
            smoke=self.smoke,
            metrics=records[final.name]["metrics"],
            stages=records,
        )
        if is_main_process():
            files = run_files(self.overwrite)
            with files.writing(self.work_dir / WEIGHTS) as partial:
                shutil.copyfile(final.folder / WEIGHTS, partial)
            files.write(self.work_dir / CONFIG, config_text(without_start(final.cfg)))
            files.write(self.work_dir / RESULTS, record_text(results))
        return results

    def test(self, check: Callable[[Runner], None] | None = None) -> dict[str, float]:
        """Score ``cfg.load_from`` on the test set. ``check`` sees the Runner first."""
        state, meta = read_weights(self.cfg.load_from)
        top = self.cfg.to_dict()
        with explained_missing_data(top), self._on_device(top):
            plain = plain_config(top, meta)
            if not plain.get("test_dataloader"):
                raise InputError("The config has no test set.")
            with closing_runner(build_runner(without_start(plain), self.work_dir, "test", self.quiet)) as runner:
                load_weights(model_of(runner), state, self.cfg.load_from)
                if check:
                    check(runner)
                return runner.test()

    @contextmanager
    def _on_device(self, cfg: dict[str, Any]) -> Iterator[None]:
        is_exact = self.device.type == "cuda" and cfg.get("model", {}).get("precision") == "fp32"
        with plain_loading(), runners_on(self.device), without_tf32() if is_exact else nullcontext():
            yield

    @contextmanager
    def _working_on(self, stage: Stage) -> Iterator[None]:
        """Lock the stage's folder, explain a lack of memory, and free the stage's Runner at the end."""
        try:
            with claimed(stage.folder), self._on_device(stage.cfg):
                yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            advice, parts = "Free some, and run the same command with --resume.", self.micro_batches[stage.name]
            if parts < stage.cfg["train_dataloader"].get("batch_size", 1):
                advice = (
                    f"Run the same command with --resume --cfg-options micro_batches={2 * parts}, which sends each "
                    "batch through in smaller pieces and keeps the work so far."
                )
            raise InputError(f"The stage {stage.name} ran out of memory on {self.device}. {advice}") from error
        release_memory()

    def _is_done(self, stage: Stage, record: dict[str, Any]) -> bool:
        is_kept = not record.get("smoke") or stage.fingerprint in self.just_trained
        return bool(record.get("done")) and is_kept and (stage.folder / WEIGHTS).exists()

    def _remove_smoke_files(self, stage: Stage, record: dict[str, Any]) -> None:
        if record.get("smoke") and is_main_process():
            run_files().remove_own(stage.folder)

    def _fitting_micro_batches(self) -> dict[str, int]:
        """Return each stage's ``micro_batches``: the config's, or more if an accelerator's memory demands it."""
        records = {stage.name: _shared_record(stage) for stage in self.stages}
        parts = {}
        for stage in self.stages:
            # A resumed stage keeps its number, on which batch norm and the statistics of pseudo-labels depend.
            before = records[stage.name].get("micro_batches", 1) if checkpoints_in(stage.folder) else 1
            parts[stage.name] = stage.cfg.get("micro_batches", max(before, 1))
        pending = [stage for stage in self.stages if not self._is_done(stage, records[stage.name])]
        if self.device.type == "cpu" or not pending:
            return parts
        with self._on_device(pending[0].cfg):
            return parts | choose_micro_batches(pending, self._start_of(pending[0]), self.device, parts)

    def _start_of(self, stage: Stage) -> str | Path | None:
        """Return the weights that a stage starts from."""
        index = [other.name for other in self.stages].index(stage.name)
        return self.stages[index - 1].folder / WEIGHTS if index else stage.cfg.get("load_from")

    def _superseded(self, stages: list[Stage]) -> list[Path]:
        return superseded_work(self.work_dir, stages, bool(self.cfg.get("resume")), self.overwrite)

    def _run_stage(self, stage: Stage) -> dict[str, Any]:
        """Train and score a stage, as far as that has not been done. Returns its record."""
        record, tested = self._record_so_far(stage), "test_dataloader" in stage.cfg
        if self._is_done(stage, record):
            if stage.fingerprint not in self.just_trained and is_main_process():
                print(f"Stage {stage.name} is already done in {stage.folder}.", file=sys.stderr)
            if record.get("test_fingerprint") == stage.test_fingerprint:
                return record
            # The test set has no part in the weights, so a finished stage may be scored on a new one.
            with self._claiming_smoke_files(stage.folder):
                metrics = self._rescored(stage) if tested else {}
        else:
            self._remove_smoke_files(stage, record)
            with self._claiming_smoke_files(stage.folder):
                record, metrics = self._train(stage, then_test=tested)
        record |= dict(fingerprint=stage.fingerprint, test_fingerprint=stage.test_fingerprint, metrics=metrics)
        _save_record(record, stage)
        return record

    @contextmanager
    def _claiming_smoke_files(self, folder: Path) -> Iterator[None]:
        """Records what a smoke run writes, so that the next run deletes that and nothing else."""
        before = set(folder.rglob("*"))
        try:
            yield
        finally:
            for path in set(folder.rglob("*")) - before if self.smoke and is_main_process() else ():
                if path.is_file():
                    run_files().claim(path)

    def _record_so_far(self, stage: Stage) -> dict[str, Any]:
        # Another run may have come first since the last look.
        if is_main_process() and (taken := self._superseded(self.stages)):
            raise InputError(f"Another run has written {taken[0]} meanwhile. Choose another --work-dir.")
        return _shared_record(stage)

    def _rescored(self, stage: Stage) -> dict[str, float]:
        cfg = Config(dict(stage.cfg, work_dir=str(stage.folder), load_from=str(stage.folder / WEIGHTS)))
        cfg.device = str(self.device)
        return StagedRunner(cfg, self.quiet).test()

    def _train(self, stage: Stage, then_test: bool) -> tuple[dict[str, Any], dict[str, float]]:
        """Return a stage's record and metrics. All is saved before any scoring, so that a fault there loses nothing."""
        record: dict[str, Any] = dict(fingerprint=stage.fingerprint, smoke=self.smoke, done=False)
        pieces = dict(micro_batches=self.micro_batches[stage.name]) if self.micro_batches[stage.name] != 1 else {}
        record |= pieces
        _save_record(record, stage)
        stopwatch = Stopwatch()
        runner = training_runner(stage.cfg | pieces, stage.folder, stage.name, self._start_of(stage), self.quiet)
        runner.register_hook(stopwatch)
        with closing_runner(runner):
            with preemptible(runner, stage.name):
                runner.train()
                self._save_result(stage, runner)
                record |= dict(done=True, iterations=runner.iter, seconds=round(stopwatch.seconds, 1))
                _save_record(record, stage)
            return record, runner.test_loop.run() if then_test else {}

    def _save_result(self, stage: Stage, runner: Runner) -> None:
        if is_main_process():
            model = model_of(runner)
            meta = dict(task=getattr(model, "task", None), pixels=stage.cfg.get("pixels", {}), smoke=self.smoke)
            save_weights(model, dict(meta, dataset_meta=dataset_meta(runner), seed=runner.seed), stage.folder / WEIGHTS)


def _shared_record(stage: Stage, with_version: bool = False) -> dict[str, Any]:
    """Return the stage's record as the first rank reads it."""
    shared = [read_record(stage.folder / RECORD) if is_main_process() else {}]
    broadcast_object_list(shared)
    return {key: value for key, value in shared[0].items() if with_version or key != "format_version"}


def _save_record(record: dict[str, Any], stage: Stage) -> None:
    """Write a stage's record and inputs on the first rank, and wait for that on all ranks."""
    if is_main_process():
        write_text(stage.folder / RECORD, record_text(record))
        write_text(stage.folder / INPUTS, json.dumps(asdict(stage.inputs)))
    barrier()
