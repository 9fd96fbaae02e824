"""What `detect` and `count` share: running the short config that is made for a user's data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmda.api.reading import ReadOptions, read_datasets, source_entry
from mmda.api.run import Run
from mmda.compat.launchers import as_single_process
from mmda.data.annotations import Annotations
from mmda.data.checks import check_columns_taken
from mmda.engine.checkpoints import read_weights, save_state
from mmda.engine.config import config_text, overlay, parse_config
from mmda.engine.devices import choose_device
from mmda.engine.plan import Stage
from mmda.engine.ranks import first_rank_first, from_first_rank, torchrun_rank, torchrun_size
from mmda.engine.stages import StagedRunner
from mmda.engine.workdir import RECIPE, WEIGHTS, check_recipe, run_files, set_aside
from mmda.files import Paths, absolute_path
from mmda.report.run import summary, write_report


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(ReadOptions):
    """The keywords that `mmda.detect` and `mmda.count` share, beside those of `ReadOptions`."""

    work_dir: str | Path
    """The folder for weights, logs, results and the report."""
    data_root: str | Path | None = None
    """Where relative dataset paths start. By default, the current folder."""
    seed: int | None = None
    """The random seed. By default, 0."""
    device: str | None = None
    """Such as ``"cpu"``, ``"cuda:1"`` or ``"mps"``. By default, a CUDA GPU if one works, and otherwise the CPU."""
    resume: bool = False
    """Continue the unfinished run in ``work_dir``."""
    overwrite: bool = False
    """Set aside other work in ``work_dir``, and any file of a run's that mmda did not write."""
    smoke: bool = False
    """Run only a few iterations on a few images, to check the set-up."""
    cfg_options: Mapping[str, Any] | None = None
    """Changes to the config, by dotted name."""

    @property
    def torch_device(self) -> torch.device:
        """The device that the run trains on."""
        return choose_device(self.device)

    @property
    def on_gpu(self) -> bool:
        """True if the run trains on a CUDA GPU, and so can afford a larger recipe."""
        return self.torch_device.type == "cuda"

    @property
    def root(self) -> str:
        return str(absolute_path(".", self.data_root or self.changes.get("data_root") or "."))

    @property
    def changes(self) -> dict[str, Any]:
        """``cfg_options`` and ``seed``, as nested dicts."""
        changes = Config()
        changes.merge_from_dict(
            {**(self.cfg_options or {}), **({} if self.seed is None else {"randomness.seed": self.seed})}
        )
        return changes.to_dict()

    def datasets(
        self,
        source: Paths | None,
        target: Paths | None,
        labels: Paths | None,
        val: Paths | None,
        *,
        new: Paths | None,
        ranges: Mapping,
    ) -> dict[str, dict | None]:
        """A config's ``datasets``. ``new`` is whichever of ``target`` and ``labels`` stands for the new domain.

        ``ranges`` are that domain's intensity ranges, as far as they are not to be fitted.
        """
        return dict(
            source=source_entry(source, new, self, self.root),
            target=self.entry(target, labelled=False, ranges=ranges),
            labels=self.entry(labels, ranges=ranges),
            test=self.entry(val, split="val"),
        )

    def read(self, datasets: Mapping[str, dict | None]) -> dict[str, Annotations]:
        """Check the destination, and then read the ``datasets`` of a config."""
        check_recipe(Path(self.work_dir), self.overwrite)
        read = read_datasets(overlay(datasets, self.changes.get("datasets", {})), self.root)
        check_columns_taken(self.columns, read.values())
        return read


def run_recipe(
    bases: Sequence[str],
    settings: Mapping[str, Any],
    options: TrainingOptions,
    describe: Sequence[Callable[[Path], dict[str, Any]]] = (),
    revise: Callable[[Stage], Mapping[str, Any]] | None = None,
) -> Run:
    """Write ``recipe.py``, train it and write its report.

    Under ``torchrun``, all ranks train, and the first does the rest while the others wait.

    Args:
        bases: Shipped configs, by their names under ``_base_``.
        settings: The entries that the recipe lays over them.
        options: The user's request.
        describe: Each takes the trained work directory, and returns facts to store with its model.
        revise: Takes the trained ``burn_in`` stage, if others follow it, and returns further settings for those.
            They must not change the burn-in's fingerprint.
    """
    recipe = Path(options.work_dir, RECIPE)
    runner, text = _runner(bases, settings, options)
    first, *later = runner.planned
    print(f"Stages: {', '.join(stage.name for stage in runner.planned)}. The config is {recipe}.", flush=True)
    if revise and later and first.name == "burn_in":
        # Stored later stages were made with the revised settings, so they cannot be checked against these.
        if not runner.is_trained(first):
            _write_recipe(runner, text)
            runner.train_first_stage()
        with as_single_process():
            changes = from_first_rank(None if torchrun_rank() else revise(first))
        just_trained, (runner, text) = runner.just_trained, _runner(bases, overlay(settings, changes), options)
        runner.just_trained = just_trained
    _write_recipe(runner, text)
    results = runner.train()
    with first_rank_first(), as_single_process():
        if not torchrun_rank():
            for measure in describe:
                _store_facts(recipe.with_name(WEIGHTS), measure(recipe.parent))
            print(summary(results))
            print(f"Report: {write_report(recipe.parent, options.overwrite, options.device)}")
    return Run(recipe.parent)


def _runner(bases: Sequence[str], settings: Mapping[str, Any], options: TrainingOptions) -> tuple[StagedRunner, str]:
    """Return the runner of a recipe, and the recipe's text."""
    entries = overlay(dict(_base_=[f"mmda::_base_/{base}.py" for base in bases], **settings), options.changes)
    text = from_first_rank(config_text(dict(entries, data_root=options.root)))
    cfg = parse_config(text)
    switches = {name: True for name in ("resume", "overwrite", "smoke") if getattr(options, name)}
    cfg.merge_from_dict(dict(switches, work_dir=str(options.work_dir), device=str(options.torch_device)))
    if torchrun_size() > 1:
        cfg.launcher = "pytorch"
    return StagedRunner(cfg, quiet=True), text


def _write_recipe(runner: StagedRunner, text: str) -> None:
    runner.clear_the_way()
    if not torchrun_rank():
        recipe = runner.work_dir / RECIPE
        if recipe.exists() and not run_files().is_own(recipe):
            set_aside(recipe.parent, [recipe])
        run_files(runner.overwrite).write(recipe, text)


def _store_facts(weights: Path, facts: Mapping[str, Any]) -> None:
    state, meta = read_weights(weights)
    with run_files().writing(weights) as partial:
        save_state(state, dict(meta, facts={**meta.get("facts", {}), **facts}), partial)
