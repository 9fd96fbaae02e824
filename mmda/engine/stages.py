"""Runs the stages of a config, each as a stock Runner in its own folder."""

import json
import os
import shutil
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, init_dist, is_distributed, is_main_process
from mmengine.runner import find_latest_checkpoint

from mmda import __version__
from mmda.engine.checkpoints import FORMAT_VERSION, load_weights, read_weights, save_weights
from mmda.engine.config import config_text
from mmda.engine.plan import Stage, explained_missing_data, plain_config, plan_stages
from mmda.engine.runners import StartFrom, build_runner, model_of
from mmda.errors import InputError
from mmda.files import atomic, write_text
from mmda.registry import RUNNERS

WEIGHTS, RESULTS, CONFIG, RECORD = "model.pth", "results.json", "config.py", "stage.json"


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
        if cfg.get("launcher", "none") != "none" and not is_distributed():
            init_dist(cfg.launcher, **cfg.get("env_cfg", {}).get("dist_cfg", {}))

    @classmethod
    def from_cfg(cls, cfg: Config) -> "StagedRunner":
        return cls(cfg)

    @cached_property
    def stages(self) -> list[Stage]:
        """Reading this checks the data and the work directory, and writes nothing."""
        stages = plan_stages(self.cfg)
        self._check_folders(stages)
        return stages

    def train(self) -> dict[str, Any]:
        """Returns what it writes to ``results.json``."""
        stages = self.stages
        barrier()
        records = {}
        weights = stages[0].cfg.pop("load_from", None)
        for stage in stages:
            folder = os.path.relpath(stage.folder, self.work_dir)
            records[stage.name] = dict(self._train_stage(stage, weights), folder=folder)
            weights = stage.folder / WEIGHTS
        final = stages[-1]
        results = dict(
            format_version=FORMAT_VERSION,
            mmda_version=__version__,
            smoke=self.smoke,
            metrics=records[final.name]["metrics"],
            stages=records,
        )
        if is_main_process():
            with atomic(self.work_dir / WEIGHTS) as partial:
                shutil.copyfile(weights, partial)
            write_text(self.work_dir / CONFIG, config_text(final.cfg))
            _write_json(results, self.work_dir / RESULTS)
        return results

    def test(self) -> dict[str, float]:
        """Score ``cfg.load_from`` on the test set."""
        state, meta = read_weights(self.cfg.load_from)
        top = self.cfg.to_dict()
        plain = plain_config(top, meta.get("dataset_meta", {}).get("classes"))
        if not plain.get("test_dataloader"):
            raise InputError("The config has no test set.")
        with explained_missing_data(top):
            runner = build_runner(dict(plain, load_from=None), self.work_dir, "test", self.quiet)
            load_weights(model_of(runner), state, self.cfg.load_from)
            return runner.test()

    def _check_folders(self, stages: list[Stage]) -> None:
        if not (self.work_dir / RESULTS).exists() and not any(self.work_dir.glob(f"*/{RECORD}")):
            for name in (WEIGHTS, CONFIG):
                if (self.work_dir / name).exists():
                    raise InputError(f"The run would overwrite {self.work_dir / name}. Choose another --work-dir.")
        ours = {stage.folder: stage for stage in stages}
        for folder in sorted({*ours, *(path.parent for path in self.work_dir.glob(f"*/{RECORD}"))}):
            record, stage = _read_record(folder), ours.get(folder)
            if not any(folder.glob("*.pth")) or record.get("smoke"):
                continue
            if stage is None or record.get("fingerprint") != stage.fingerprint:
                raise InputError(f"{folder} holds a run with another config or other data. Choose another --work-dir.")
            if not record["done"] and not self.cfg.get("resume"):
                raise InputError(f"{folder} holds an unfinished run. Add --resume, or choose another --work-dir.")

    def _train_stage(self, stage: Stage, weights: str | Path | None) -> dict[str, Any]:
        record = _read_record(stage.folder)
        barrier()
        if record.get("done") and not record["smoke"]:
            print(f"Stage {stage.name} is already done in {stage.folder}.", file=sys.stderr)
            return self._rescored(stage, record)
        if is_main_process():
            if record.get("smoke"):
                shutil.rmtree(stage.folder)
            _write_json(dict(fingerprint=stage.fingerprint, smoke=self.smoke, done=False), stage.folder / RECORD)
        barrier()

        start = time.monotonic()
        resume = (stage.folder / "last_checkpoint").exists() and find_latest_checkpoint(stage.folder) is not None
        runner = build_runner(dict(stage.cfg, resume=resume), stage.folder, stage.name, self.quiet)
        if weights and not resume:
            runner.register_hook(StartFrom(weights), "HIGHEST")
        runner.train()
        record = dict(
            fingerprint=stage.fingerprint,
            smoke=self.smoke,
            done=True,
            iterations=runner.iter,
            seconds=round(time.monotonic() - start, 1),
            test_fingerprint=stage.test_fingerprint,
            metrics=runner.test_loop.run() if stage.cfg.get("test_dataloader") else {},
        )
        if is_main_process():
            meta = dict(dataset_meta=getattr(runner.train_dataloader.dataset, "metainfo", {}), seed=runner.seed)
            save_weights(model_of(runner), meta, stage.folder / WEIGHTS)
            _write_json(record, stage.folder / RECORD)
        barrier()
        return record

    def _rescored(self, stage: Stage, record: dict[str, Any]) -> dict[str, Any]:
        """The test set has no part in the weights, so a finished stage may be scored on a new one."""
        if record["test_fingerprint"] == stage.test_fingerprint:
            return record
        cfg = Config(dict(stage.cfg, work_dir=str(stage.folder), load_from=str(stage.folder / WEIGHTS)))
        metrics = StagedRunner(cfg, self.quiet).test() if stage.cfg.get("test_dataloader") else {}
        return dict(record, test_fingerprint=stage.test_fingerprint, metrics=metrics)


def _read_record(folder: Path) -> dict[str, Any]:
    return json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}


def _write_json(content: dict[str, Any], path: Path) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
