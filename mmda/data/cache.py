"""Decoded samples, shared by a loader's workers."""

import multiprocessing
import pickle
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from mmengine.dist import get_world_size

_MAX_BYTES = 32 * 2**30


class SampleCache:
    """Keeps samples in a nameless file under ``folder``, which goes when the process ends, however it ends.

    All ranks together take at most 32 GiB and a quarter of the free disk. What does not fit is computed each time.
    """

    def __init__(self, folder: str, slots: int) -> None:
        existing = next(path for path in (Path(folder).absolute() / "_").parents if path.is_dir())
        self.file = tempfile.TemporaryFile(dir=existing, buffering=0)  # noqa: SIM115
        self.room = min(shutil.disk_usage(existing).free // 4, _MAX_BYTES) // get_world_size()
        self.spans = torch.zeros(slots, 2, dtype=torch.long).share_memory_()
        self.lock = multiprocessing.Lock()  # Forked workers share the file's position.

    def __reduce__(self) -> tuple:
        """Workers that are spawned, not forked, cannot share the file, so their copy of the cache is ``None``."""
        return dict.get, ({}, None)

    def wants(self, slot: int) -> bool:
        """True if that sample is not kept yet, and there is ample room for more."""
        return bool(not self.spans[slot, 1] and self.spans[:, 1].sum() < 0.9 * self.room)

    def get(self, slot: int, compute: Callable[[int], dict]) -> dict:
        with self.lock:
            start, size = self.spans[slot].tolist()
            self.file.seek(start)
            stored = self.file.read(size)
        if stored:
            return pickle.loads(stored)
        sample = compute(slot)
        stored = pickle.dumps(sample)
        with self.lock, suppress(OSError):
            end = self.file.seek(0, 2)
            if end + len(stored) <= self.room and self.file.write(stored) == len(stored):
                self.spans[slot] = torch.tensor([end, len(stored)])
        return sample
