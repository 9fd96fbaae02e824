"""The features of a frozen backbone never change, so each view of each image is encoded once."""

from collections.abc import Iterator
from typing import Any

import torch
from mmengine.runner import IterBasedTrainLoop
from mmengine.structures import BaseDataElement
from torch import Tensor
from torch.utils.data import DataLoader

from mmda.counting.regressor import ImageRegressor
from mmda.engine.runners import model_of
from mmda.registry import LOOPS


@torch.no_grad()
def encode_turns(model: ImageRegressor, loader: DataLoader) -> tuple[Tensor, list]:
    """The ``(N, 4, D)`` features of every quarter turn of every image, in eval mode, and the images' samples."""
    was_training = model.training
    model.eval()
    features, samples = [], []
    for batch in loader:
        batch = model.data_preprocessor(batch, False)
        turns = [model.extract_feat(batch["inputs"].rot90(turn, (2, 3))) for turn in range(4)]
        features.append(torch.stack(turns, 1))
        samples += batch["data_samples"]
    model.train(was_training)
    return torch.cat(features), samples


@LOOPS.register_module()
class HeadTrainLoop(IterBasedTrainLoop):
    """Trains the head on cached features, ``batch_size`` turns a step. Its loader must not augment or repeat.

    It takes seconds, so it is started again rather than resumed: give it no checkpoint hook.
    """

    def __init__(self, runner: Any, dataloader: Any, max_iters: int, batch_size: int = 256, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, max_iters, **kwargs)
        self.batch_size = batch_size
        self.dataloader_iterator: Any = self._batches()

    def run_iter(self, data_batch: Any) -> None:
        runner, model = self.runner, model_of(self.runner)
        runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=data_batch)
        loss, outputs = model.parse_losses(runner.model(*data_batch, mode="loss"))
        runner.optim_wrapper.update_params(loss)
        runner.call_hook("after_train_iter", batch_idx=self._iter, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _batches(self) -> Iterator[tuple[Tensor, list[BaseDataElement]]]:
        features, samples = encode_turns(model_of(self.runner), self.dataloader)
        features = features.flatten(0, 1)
        while True:
            rows = torch.randperm(len(features))[: self.batch_size]
            yield features[rows], [samples[row // 4] for row in rows.tolist()]
