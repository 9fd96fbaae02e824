"""Ending the worker processes of a Runner's loaders, for which neither mmengine nor torch has a public call."""

from mmengine.runner import BaseLoop, Runner


def stop_workers(runner: Runner) -> None:
    """The garbage collector would close their queues first, and torch then waits five seconds for each worker."""
    for loop in (runner._train_loop, runner._val_loop, runner._test_loop):
        holders = (loop.dataloader, getattr(loop, "dataloader_iterator", None)) if isinstance(loop, BaseLoop) else ()
        for holder in holders:
            if shut_down := getattr(getattr(holder, "_iterator", None), "_shutdown_workers", None):
                shut_down()
