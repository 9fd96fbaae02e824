"""What a work directory holds, and whether a run may use it without losing anything."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from mmengine.dist import broadcast_object_list, is_main_process

from mmda.engine.checkpoints import FORMAT_VERSION, check_format
from mmda.engine.plan import Stage
from mmda.errors import InputError
from mmda.files import write_text

WEIGHTS, RESULTS, CONFIG, REPORT, RECORD = "model.pth", "results.json", "config.py", "report.html", "stage.json"


def read_record(path: Path) -> dict[str, Any]:
    """A stage's record or a run's results; empty if the file is absent or is not mmda's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(record, dict) or "smoke" not in record:
        return {}
    check_format(dict(mmda_format=record.pop("format_version", 0)), path)
    return record


def write_record(record: dict[str, Any], path: Path) -> None:
    write_text(path, json.dumps(dict(record, format_version=FORMAT_VERSION), indent=2) + "\n")


def check_work_dir(work_dir: Path, stages: Sequence[Stage], resume: bool) -> None:
    """Only a smoke run, or an attempt that saved no weights, may be replaced."""
    results = read_record(work_dir / RESULTS)
    started = {path.parent for path in work_dir.glob(f"*/{RECORD}")}
    if not results:
        # A run that was killed while finishing has written some of these, but the results come last.
        finishing = read_record(stages[-1].folder / RECORD).get("done")
        for name in (RESULTS, REPORT) if finishing else (RESULTS, REPORT, WEIGHTS, CONFIG):
            if (work_dir / name).exists():
                _refuse(f"The run would overwrite {work_dir / name}.")
    elif not results["smoke"] and [*results["stages"].values()][-1]["fingerprint"] not in {
        s.fingerprint for s in stages
    }:
        _refuse(f"{work_dir} holds a run with another config or other data.")

    ours = {stage.folder: stage.fingerprint for stage in stages}
    for folder in sorted(started | ours.keys()):
        record = read_record(folder / RECORD)
        if not record and folder in ours and any(not path.name.endswith(".partial") for path in folder.glob("*")):
            _refuse(f"{folder} has the name of a stage, but holds other files.")
        if not record or record["smoke"] or not any(folder.glob("*.pth")):
            continue
        if record["fingerprint"] != ours.get(folder):
            _refuse(f"{folder} holds a run with another config or other data.")
        if not record["done"] and not resume:
            raise InputError(f"{folder} holds an unfinished run. Add --resume, or choose another --work-dir.")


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


def _refuse(reason: str) -> None:
    raise InputError(f"{reason} Choose another --work-dir.")
