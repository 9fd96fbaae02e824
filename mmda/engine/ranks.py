"""Sharing a command's work among the processes that ``torchrun`` starts. In a single process, nothing changes.

The ranks talk through torchrun's key-value store, which, unlike a process group, lets one wait hours for another.
torch is imported only under torchrun.
"""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

_CHUNK = 2**22  # The store refuses values of over 8 MiB.
_exchanges = count()  # All ranks make the same calls in the same order, so this numbers them alike.


def torchrun_size() -> int:
    """Return the number of processes that torchrun started, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def torchrun_rank() -> int:
    return int(os.environ["RANK"]) if torchrun_size() > 1 else 0


def own_share[T](items: Sequence[T]) -> Sequence[T]:
    """Return this rank's part of ``items``. The parts are runs of neighbours, in rank order, and may be empty."""
    rank, size = torchrun_rank(), torchrun_size()
    return items[len(items) * rank // size : len(items) * (rank + 1) // size]


def gathered[T](value: T) -> list[T]:
    """Return every rank's ``value``, in rank order, on the first rank. The others get an empty list."""
    if torchrun_size() == 1:
        return [value]
    key = str(next(_exchanges))
    if rank := torchrun_rank():
        _send(f"{key}/{rank}", value)
    values = [] if rank else [value, *(_received(f"{key}/{other}") for other in range(1, torchrun_size()))]
    from_first_rank(None)  # torchrun gives a machine that has finished only five minutes to wait for the others.
    return values


def from_first_rank[T](value: T) -> T:
    """Return the first rank's ``value`` on all ranks. The others wait for it as long as it takes."""
    if torchrun_size() == 1:
        return value
    key = str(next(_exchanges))
    if torchrun_rank():
        return _received(key)
    _send(key, value)
    return value


@contextmanager
def first_rank_first() -> Iterator[None]:
    """The other ranks enter this block only when the first has left it, and so find the files that it wrote."""
    if torchrun_rank():
        from_first_rank(None)
    yield
    if not torchrun_rank():
        from_first_rank(None)


def _send(key: str, value: Any) -> None:
    content = pickle.dumps(value)
    starts = range(0, len(content), _CHUNK)
    for number, start in enumerate(starts):
        _store().set(f"{key}/part{number}", content[start : start + _CHUNK])
    _store().set(key, str(len(starts)))


def _received(key: str) -> Any:
    _store().wait([key], timedelta(days=20))
    return pickle.loads(b"".join(_store().get(f"{key}/part{number}") for number in range(int(_store().get(key)))))


@cache
def _store() -> Any:
    import torch.distributed

    store, _, _ = next(torch.distributed.rendezvous("env://"))
    # The store outlives the processes when torchrun restarts them.
    return torch.distributed.PrefixStore(f"mmda/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
