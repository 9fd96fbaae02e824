"""Putting SIGTERM off until the next step, so that the run can be saved."""

import os
import signal
import sys
import threading
from typing import Any, NoReturn

import torch
from mmengine.dist import get_world_size, is_main_process
from mmengine.registry import FUNCTIONS


class Preemption:
    """Notes SIGTERM between `open` and `close`."""

    signalled = False
    previous: Any = None

    def open(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self.previous = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "signalled", True))
        # A group on the CPU, because asking through NCCL would wait for the device at every step.
        self.group: Any = torch.distributed.new_group(backend="gloo") if get_world_size() > 1 else None

    def requested(self) -> bool:
        """Whether any rank has had the signal. All ranks must ask together."""
        if self.group is None:
            return self.signalled
        votes = torch.tensor([int(self.signalled)])
        torch.distributed.all_reduce(votes, group=self.group)
        return bool(votes)

    def exit(self, saved_at: str) -> NoReturn:
        if self.group is not None:
            torch.distributed.barrier(self.group)  # A launcher kills all ranks once one ends, the saving one too.
        if is_main_process():
            print(f"Stopped by SIGTERM. --resume goes on from {saved_at}.", file=sys.stderr)
        sys.exit(128 + signal.SIGTERM)

    def close(self) -> None:
        if self.previous is not None:
            signal.signal(signal.SIGTERM, self.previous)
            self.previous = None


@FUNCTIONS.register_module()
def mmda_patient_worker(worker_id: int) -> None:
    """Schedulers signal every process of a job. A loader's worker that died of it would crash the run unsaved, so it
    obeys only its parent.
    """

    def obey_parent(parent: int) -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
            pass
        os._exit(0)

    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=obey_parent, args=(os.getppid(),), daemon=True).start()


def with_patient_workers(stage: dict[str, Any]) -> dict[str, Any]:
    keys = [key for key in ("train_dataloader", "val_dataloader") if stage.get(key)]
    return stage | {key: {"worker_init_fn": dict(type="mmda_patient_worker"), **stage[key]} for key in keys}
