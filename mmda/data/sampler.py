"""An endless, resumable order of samples."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from mmda.registry import DATA_SAMPLERS


class Draw(NamedTuple):
    """One index for each of a dataset's streams, and the seed of this sample's augmentation."""

    indices: tuple[int, ...]
    seed: int

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Makes the sample the same whichever worker loads it, and leaves the model's random numbers alone."""
        state = np.random.get_state()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            np.random.seed(self.seed)
            yield
        np.random.set_state(state)


@DATA_SAMPLERS.register_module()
class StreamSampler(Sampler[Draw]):
    """Shuffles each of ``dataset.streams`` on its own, so that an image never keeps meeting its twin in the other.

    A draw depends only on the seed and its position, so resuming skips ahead at no cost.
    """

    def __init__(self, dataset: Sized, seed: int | None = None) -> None:
        self.sizes = [len(stream) for stream in getattr(dataset, "streams", {"": dataset}).values()]
        self.seed = sync_random_seed() if seed is None else seed
        self.rank, self.world_size = get_dist_info()
        self.start = 0

    def __len__(self) -> int:
        return max(self.sizes)

    def skip(self, num_samples: int) -> None:
        self.start = num_samples

    def __iter__(self) -> Iterator[Draw]:
        first = self.start * self.world_size + self.rank
        orders = [self._order(stream, first) for stream in range(len(self.sizes))]
        for position in count(first, self.world_size):
            seed = np.random.SeedSequence([self.seed, position]).generate_state(1)[0]
            yield Draw(tuple(next(order) for order in orders), int(seed))

    def _order(self, stream: int, first: int) -> Iterator[int]:
        size, current_pass = self.sizes[stream], -1
        for position in count(first, self.world_size):
            if position // size != current_pass:
                current_pass = position // size
                order = np.random.default_rng([self.seed, stream, current_pass]).permutation(size)
            yield int(order[position % size])


@DATA_SAMPLERS.register_module()
class EpochSampler(StreamSampler):
    """The same order, cut into epochs of ``steps`` full batches. By default an epoch is about one pass.

    A pair of ``steps`` means one step for each image, within that range.
    """

    def __init__(
        self, dataset: Sized, batch_size: int, steps: int | Sequence[int] | None = None, seed: int | None = None
    ) -> None:
        super().__init__(dataset, seed)
        if isinstance(steps, Sequence):
            steps = min(max(min(self.sizes), steps[0]), steps[1])
        self.length = batch_size * (steps or max(round(min(self.sizes) / batch_size / self.world_size), 1))

    def __len__(self) -> int:
        return self.length

    def set_epoch(self, epoch: int) -> None:
        self.skip(epoch * self.length)

    def __iter__(self) -> Iterator[Draw]:
        return islice(super().__iter__(), self.length - self.start % self.length)
