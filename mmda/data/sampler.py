"""An endless, resumable order of samples."""

from collections.abc import Iterator, Sized
from itertools import count
from typing import NamedTuple

import numpy as np
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from mmda.registry import DATA_SAMPLERS


class Draw(NamedTuple):
    """One index for each of a dataset's streams, and the seed of this sample's augmentation."""

    indices: tuple[int, ...]
    seed: int


@DATA_SAMPLERS.register_module()
class StreamSampler(Sampler[Draw]):
    """Shuffles each of ``dataset.streams`` on its own, so that an image never keeps meeting its twin in the other.

    A draw depends only on the seed and its position, so resuming skips ahead at no cost.
    """

    def __init__(self, dataset: Sized, seed: int | None = None) -> None:
        self.sizes = [len(stream) for stream in dataset.streams]  # type: ignore[attr-defined]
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
