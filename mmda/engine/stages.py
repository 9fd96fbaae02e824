"""Runs the stages of a config, each as a stock Runner in its own folder."""

import os
import shutil
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, broadcast_object_list, is_main_process
from mmengine.runner import Runner

from mmda import __version__
from mmda.engine.accumulation import MicroBatchHook
from mmda.engine.checkpoints import load_weights, read_weights, save_weights
from mmda.engine.config import config_text
from mmda.engine.distributed import SameBuffersHook, join_group
from mmda.engine.divergence import DivergenceHook
from mmda.engine.plan import Stage, explained_missing_data, plain_config, plan_stages
from mmda.engine.preemption import with_patient_workers
from mmda.engine.resume import checkpoints_in, preemptible
from mmda.engine.runners import StartFrom, build_runner, dataset_meta, model_of
from mmda.engine.unpickling import plain_loading
from mmda.engine.workdir import CONFIG, RECORD, RESULTS, WEIGHTS, check_work_dir, claimed, read_record, write_record
from mmda.errors import InputError
from mmda.files import atomic, write_text
from mmda.registry import RUNNERS


@RUNNERS.register_module()
class StagedRunner:
    """Trains the stages of ``cfg.stages`` in turn, and tests the model that the top level describes.

    A stage is skipped if it is done under the same config, resumed if ``cfg.resume`` allows, and otherwise started
    from the weights of the stage before. A folder that holds other work is refused.
    """

    def __init__(self, cfg: Config, quiet: bool = False) -> None:
        """With ``quiet``, the log goes only to its file and the terminal shows progress bars."""
        self.cfg, self.quiet = cfg, quiet
        self.work_dir = Path(cfg.work_dir).absolute()
        self.smoke = bool(cfg.get("smoke"))
        join_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg", {}))

    @classmethod
    def from_cfg(cls, cfg: Config) -> "StagedRunner":
        return cls(cfg)

    @cached_property
    def stages(self) -> list[Stage]:
        """Reading this checks the data and the work directory, and writes nothing."""
        stages = plan_stages(self.cfg)
        check_work_dir(self.work_dir, stages, bool(self.cfg.get("resume")))
        return stages

    def train(self) -> dict[str, Any]:
        """Returns what it writes to ``results.json``."""
        stages = self.stages
        barrier()
        records = {}
        weights = stages[0].cfg.pop("load_from", None)
        for stage in stages:
            folder = os.path.relpath(stage.folder, self.work_dir)
            with claimed(stage.folder), plain_loading():
                records[stage.name] = dict(self._finished(stage, weights), folder=folder)
            weights = stage.folder / WEIGHTS
        final = stages[-1]
        results = dict(
            mmda_version=__version__,
            smoke=self.smoke,
            metrics=records[final.name]["metrics"],
            stages=records,
        )
        if is_main_process():
            with atomic(self.work_dir / WEIGHTS) as partial:
                shutil.copyfile(weights, partial)
            write_text(self.work_dir / CONFIG, config_text(final.cfg))
            write_record(results, self.work_dir / RESULTS)
        return results

    def test(self) -> dict[str, float]:
        """Score ``cfg.load_from`` on the test set."""
        state, meta = read_weights(self.cfg.load_from)
        top = self.cfg.to_dict()
        plain = plain_config(top, meta.get("dataset_meta", {}).get("classes"))
        if not plain.get("test_dataloader"):
            raise InputError("The config has no test set.")
        with explained_missing_data(top), plain_loading():
            runner = build_runner(dict(plain, load_from=None), self.work_dir, "test", self.quiet)
            load_weights(model_of(runner), state, self.cfg.load_from)
            return runner.test()

    def _finished(self, stage: Stage, weights: str | Path | None) -> dict[str, Any]:
        """Train and score a stage, as far as that has not been done. Returns its record."""
        record, tested = self._record_so_far(stage), "test_dataloader" in stage.cfg
        if record.get("done") and not record["smoke"] and (stage.folder / WEIGHTS).exists():
            print(f"Stage {stage.name} is already done in {stage.folder}.", file=sys.stderr)
            if record.get("test_fingerprint") == stage.test_fingerprint:
                return record
            # The test set has no part in the weights, so a finished stage may be scored on a new one.
            metrics = self._rescored(stage) if tested else {}
        else:
            if record.get("smoke") and is_main_process():
                shutil.rmtree(stage.folder)
            record, runner = self._trained(stage, weights)
            metrics = runner.test_loop.run() if tested else {}
        record |= dict(test_fingerprint=stage.test_fingerprint, metrics=metrics)
        _note(record, stage)
        return record

    def _record_so_far(self, stage: Stage) -> dict[str, Any]:
        if is_main_process():  # Another run may have come first since the last look.
            check_work_dir(self.work_dir, self.stages, bool(self.cfg.get("resume")))
        shared = [read_record(stage.folder / RECORD) if is_main_process() else {}]
        broadcast_object_list(shared)
        return shared[0]

    def _rescored(self, stage: Stage) -> dict[str, float]:
        cfg = Config(dict(stage.cfg, work_dir=str(stage.folder), load_from=str(stage.folder / WEIGHTS)))
        return StagedRunner(cfg, self.quiet).test()

    def _trained(self, stage: Stage, weights: str | Path | None) -> tuple[dict[str, Any], Runner]:
        """Saves the weights and the record before any scoring, so that a fault there loses no training."""
        record: dict[str, Any] = dict(fingerprint=stage.fingerprint, smoke=self.smoke, done=False)
        _note(record, stage)
        start, runner = time.monotonic(), self._runner(stage, weights)
        with preemptible(runner, stage.name):
            runner.train()
            if is_main_process():
                meta = dict(dataset_meta=dataset_meta(runner), seed=runner.seed)
                save_weights(model_of(runner), meta, stage.folder / WEIGHTS)
            record |= dict(done=True, iterations=runner.iter, seconds=round(time.monotonic() - start, 1))
            _note(record, stage)
        return record, runner

    def _runner(self, stage: Stage, weights: str | Path | None) -> Runner:
        checkpoints = checkpoints_in(stage.folder)
        resuming = dict(resume=True, load_from=str(checkpoints[-1])) if checkpoints else {}
        runner = build_runner(with_patient_workers(stage.cfg) | resuming, stage.folder, stage.name, self.quiet)
        if weights and not resuming:
            runner.register_hook(StartFrom(weights), "HIGHEST")
        if stage.cfg.get("micro_batches", 1) != 1:
            runner.register_hook(MicroBatchHook(stage.cfg["micro_batches"]))
        runner.register_hook(DivergenceHook())
        runner.register_hook(SameBuffersHook())
        return runner


def _note(record: dict[str, Any], stage: Stage) -> None:
    if is_main_process():
        write_record(record, stage.folder / RECORD)
    barrier()
