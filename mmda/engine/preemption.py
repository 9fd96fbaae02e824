"""Putting SIGTERM and Ctrl-C off until the next step, so that the run can be saved."""

import os
import signal
import sys
import threading
from typing import Any, NoReturn

import torch
from mmengine.dist import all_reduce, barrier, get_comm_device, get_world_size, is_main_process
from mmengine.registry import FUNCTIONS

_STEPS_BETWEEN_GPU_VOTES = 10


class Preemption:
    """Notes SIGTERM and SIGINT between `open` and `close`. A second SIGINT interrupts at once."""

    def __init__(self) -> None:
        self.received, self.agreed = 0, False
        self.previous: dict[int, Any] = {}

    def open(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self.previous = {number: signal.signal(number, self._note) for number in (signal.SIGTERM, signal.SIGINT)}

    def _note(self, number: int, _frame: Any) -> None:
        # A launcher passes Ctrl-C on to ranks that have already had it from the terminal.
        if number == self.received == signal.SIGINT and get_world_size() == 1:
            raise KeyboardInterrupt
        self.received = number

    def requested(self, step: int = 0) -> bool:
        """Return True if any rank has had a signal. All ranks must call this together.

        Asking over NCCL is a host sync, so there the ranks ask only at every tenth ``step``.
        """
        if get_world_size() == 1:
            return bool(self.received)
        if step % _STEPS_BETWEEN_GPU_VOTES and not self.agreed and get_comm_device().type != "cpu":
            return False
        votes = torch.tensor([self.received])
        all_reduce(votes, "max")
        self.agreed = bool(votes)
        self.received = int(votes) or self.received
        return self.agreed

    def exit(self, saved_at: str) -> NoReturn:
        """Ends the process after SIGTERM. Ctrl-C is raised instead, so that it does not end a notebook's kernel."""
        barrier()  # A launcher kills all ranks once one ends, the saving one too.
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt(f"--resume goes on from {saved_at}.")
        if is_main_process():
            print(f"Stopped by SIGTERM. --resume goes on from {saved_at}.", file=sys.stderr)
        sys.exit(128 + signal.SIGTERM)

    def close(self) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)
        self.previous = {}


@FUNCTIONS.register_module()
def mmda_worker_ignoring_signals(worker_id: int) -> None:
    """Schedulers and terminals signal every process of a job. A loader's worker that died of it would crash the run
    unsaved, so it obeys only its parent.
    """

    def obey_parent(parent: int) -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
            pass
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=obey_parent, args=(os.getppid(),), daemon=True).start()


def with_workers_ignoring_signals(stage: dict[str, Any]) -> dict[str, Any]:
    keys = [key for key in ("train_dataloader", "val_dataloader") if stage.get(key)]
    return stage | {key: {"worker_init_fn": dict(type="mmda_worker_ignoring_signals"), **stage[key]} for key in keys}
