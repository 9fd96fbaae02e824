"""What a work directory holds, and whether a run may use it without losing anything."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from mmengine.dist import broadcast_object_list, is_main_process

from mmda.destinations import LEDGER, Destinations
from mmda.engine.checkpoints import FORMAT_VERSION, check_format
from mmda.engine.fingerprint import Inputs
from mmda.engine.plan import Stage
from mmda.errors import InputError

WEIGHTS, RESULTS, CONFIG, REPORT, RECIPE = "model.pth", "results.json", "config.py", "report.html", "recipe.py"
RECORD, INPUTS = "stage.json", "inputs.json"
_FINAL_FILES = (WEIGHTS, CONFIG, RESULTS, REPORT)
_ADVICE = "Choose another --work-dir"


def run_files(overwrite: bool = False) -> Destinations:
    return Destinations("train", overwrite, advice=_ADVICE)


def read_record(path: Path) -> dict[str, Any]:
    """A stage's record or a run's results; empty if the file is absent or is not mmda's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(record, dict) or "smoke" not in record:
        return {}
    check_format(dict(mmda_format=record.get("format_version", 0)), path)
    return record


def record_text(record: dict[str, Any]) -> str:
    return json.dumps(dict(record, format_version=FORMAT_VERSION), indent=2) + "\n"


def superseded_work(work_dir: Path, stages: Sequence[Stage], resume: bool, overwrite: bool) -> list[Path]:
    """The files and folders that must be set aside before ``stages`` run. This changes nothing.

    Other work gives way with ``overwrite``, or when only the data of a later stage has changed, as after a corrected
    count. A smoke run, or an attempt that saved no weights, is simply replaced. Anything else raises `InputError`.
    """
    ours = {stage.folder: stage for stage in stages}
    superseded: list[Path] = []
    for folder in [*ours, *sorted({path.parent for path in work_dir.glob(f"*/{RECORD}")} - ours.keys())]:
        record, stage = read_record(folder / RECORD), ours.get(folder)
        if stage and (foreign := _foreign_files(folder, record)):
            _give_way(overwrite, f"{folder} has the name of a stage, but holds other files, such as {foreign[0].name}.")
        elif not record or record["smoke"] or not any(folder.glob("*.pth")):
            continue
        elif stage and stage.matches(record):
            if not record["done"] and not resume and not overwrite:
                raise InputError(f"{folder} holds an unfinished run. Add --resume, or choose another --work-dir.")
            if record["done"] or resume:
                continue
        else:
            settings, data = _changes(folder, stage)
            # The last stage's settings may follow from its labels, as when those gain a class that they lacked.
            follows_data = (data and stage is stages[-1]) or (not settings and (data or superseded))
            is_correction = stage is not stages[0] and folder.parent == work_dir and follows_data
            changed = f": {'; '.join([*settings, *data][:5])} changed" if settings or data else ""
            _give_way(
                overwrite or bool(is_correction), f"{folder} holds a run with another config or other data{changed}."
            )
        superseded.append(folder)

    superseded += _superseded_results(work_dir, stages, overwrite, follows_a_stage=bool(superseded))
    start = Path(stages[0].cfg.get("load_from") or work_dir).resolve()
    for path in superseded:
        if path.parent != work_dir or start.is_relative_to(path.resolve()):
            raise InputError(f"{path} is in the way, and is shared or is this run's own start. {_ADVICE}.")
    return superseded


def _superseded_results(work_dir: Path, stages: Sequence[Stage], overwrite: bool, follows_a_stage: bool) -> list[Path]:
    results, files = read_record(work_dir / RESULTS), [work_dir / name for name in _FINAL_FILES]
    if results and not results["smoke"]:
        last = dict([*results["stages"].values()][-1], format_version=results.get("format_version"))
        if not any(stage.matches(last) for stage in stages):
            _give_way(overwrite or follows_a_stage, f"{work_dir} holds a run with another config or other data.")
            return [file for file in files if file.exists()]
    if _is_version_1(work_dir):
        return []
    run_files(overwrite).check(*files)
    return [file for file in files if file.exists() and not run_files().is_own(file)]


def _foreign_files(folder: Path, record: dict[str, Any]) -> list[Path]:
    """Those that training in ``folder`` could overwrite or take for its own."""
    if not record:
        return [path for path in folder.glob("*") if not path.name.endswith(".partial") and path.name != LEDGER]
    is_replaced = record["smoke"] and record.get("format_version") != 1
    return [path for path in folder.glob("*.pth") if is_replaced and not run_files().is_own(path)]


def _changes(folder: Path, stage: Stage | None) -> tuple[list[str], list[str]]:
    """The settings and the data in which ``stage`` differs from what ``folder`` was trained with."""
    if stage is None:
        return ["the list of stages"], []
    try:
        before = Inputs(**json.loads((folder / INPUTS).read_bytes()))
    except (OSError, ValueError, TypeError):  # Version 1 kept no such file.
        return ["a setting, a path or a label"], []
    return stage.inputs.changed_settings(before), stage.inputs.changed_data(before)


def _give_way(allowed: bool, reason: str) -> None:
    if not allowed:
        raise InputError(f"{reason} {_ADVICE}, or add --overwrite to set that aside.")


def set_aside(work_dir: Path, paths: Sequence[Path], keep: bool = False) -> None:
    """Move ``paths`` to a new folder ``previous.N``, with a copy of the recipe. With ``keep``, copy them there."""
    if not paths:
        return
    spare = next(path for number in count(1) if not (path := work_dir / f"previous.{number}").exists())
    spare.mkdir(parents=True)
    if (work_dir / RECIPE).is_file():
        shutil.copy(work_dir / RECIPE, spare)
    for path in paths:
        (shutil.copy if keep else shutil.move)(path, spare / path.name)
    print(f"The earlier {', '.join(path.name for path in paths)} can be found in {spare}.", file=sys.stderr)


def _is_version_1(work_dir: Path) -> bool:
    """True for a work directory from before there was a ledger of mmda's own files."""
    records = map(read_record, [work_dir / RESULTS, *work_dir.glob(f"*/{RECORD}")])
    return not (work_dir / LEDGER).exists() and any(record.get("format_version") == 1 for record in records)


def adopt_version_1(work_dir: Path) -> None:
    """Give such a directory its ledger. Nothing shows that its files are unchanged, so copies of them are kept."""
    if _is_version_1(work_dir):
        files = [work_dir / name for name in (*_FINAL_FILES, RECIPE) if (work_dir / name).is_file()]
        set_aside(work_dir, files, keep=True)
        smoke_stages = [path.parent for path in work_dir.glob(f"*/{RECORD}") if read_record(path).get("smoke")]
        for file in [*files, *(folder / WEIGHTS for folder in smoke_stages if (folder / WEIGHTS).is_file())]:
            run_files().claim(file)


def recipe_names(work_dir: Path, *bases: str) -> bool:
    """True if the recipe of an earlier run in ``work_dir`` inherits from a config with one of these file names."""
    recipe = (work_dir / RECIPE).read_bytes() if (work_dir / RECIPE).is_file() else b""
    return any(f"/{base}".encode() in recipe for base in bases)


def check_recipe(work_dir: Path, overwrite: bool) -> None:
    if not _is_version_1(work_dir):
        run_files(overwrite).check(work_dir / RECIPE)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Waits until no other process works in ``folder``, as a pre-empted job or a run that shares a stage may."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    # All ranks wait in short rounds, since one long wait would time out the others' collective.
    for attempt in count():
        free = [is_main_process() and _acquired(lock, seconds=5 if attempt else 0)]
        broadcast_object_list(free)
        if free[0]:
            break
        if attempt == 0 and is_main_process():
            print(f"Waiting for another process that works in {folder}.", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        lock.release()


def _acquired(lock: BaseFileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    except NotImplementedError:  # Some cluster file systems have no locks.
        pass
    return True
