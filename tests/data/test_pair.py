import pickle
import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import torch
from building import FOG_CCTF, stage_config
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import Runner

from mmda.data.sampler import Draw, EpochSampler, StreamSampler
from mmda.registry import DATASETS


def draws(sizes, n, skip=0, rank=0, world_size=1):
    sampler = StreamSampler(SimpleNamespace(streams=dict(enumerate(map(range, sizes)))), seed=3)
    sampler.rank, sampler.world_size = rank, world_size
    sampler.skip(skip)
    return list(islice(sampler, n))


def test_equal_sized_domains_are_shuffled_independently():
    source, target = np.array([draw.indices for draw in draws([100, 100], 200)]).T
    assert sorted(source[:100]) == sorted(source[100:]) == sorted(target[:100]) == list(range(100))
    assert (source == target).mean() < 0.05
    assert (source[:100] == source[100:]).mean() < 0.1


@given(st.lists(st.integers(1, 9), min_size=1, max_size=2), st.integers(0, 20), st.integers(1, 3))
def test_ranks_and_resumes_share_one_order(sizes, skip, world_size):
    whole = draws(sizes, (skip + 5) * world_size)
    for rank in range(world_size):
        assert draws(sizes, 5, skip, rank, world_size) == whole[rank::world_size][skip:]


def test_target_labels_never_reach_a_sample(fog):
    labelled_target = {"datasets.target": dict(_use_="datasets.oracle", path="foggy/train.json")}
    pair = DATASETS.build(stage_config(FOG_CCTF, fog, **labelled_target).train_dataloader.dataset)
    assert pair.streams["target"].get_data_info(0)["instances"]
    boxes = {view: len(sample.gt_instances) for view, sample in pair[Draw((0, 0), 0)]["data_samples"].items()}
    assert boxes["source"] > 0 and boxes["target"] == 0


def test_a_sample_depends_only_on_its_draw(fog):
    pair = DATASETS.build(stage_config(FOG_CCTF, fog).train_dataloader.dataset)
    state = torch.get_rng_state()
    first, again = ([pair[Draw((1, 2), seed)]["inputs"]["source"] for seed in range(8)] for _ in range(2))
    assert all(map(torch.equal, first, again))
    assert any(torch.equal(image, first[0].flip(2)) for image in first)
    assert torch.equal(state, torch.get_rng_state())


def test_workers_decode_each_image_once_and_leave_no_file(fog, tmp_path):
    data = shutil.copytree(fog, tmp_path / "data")
    cfg = stage_config(FOG_CCTF, data, num_workers=2, work_dir=str(tmp_path / "run"))
    loader = Runner.build_dataloader(cfg.train_dataloader, seed=0)
    decoded = [batch["inputs"] for batch in islice(loader, 3)]
    shutil.rmtree(data)
    torch.testing.assert_close([batch["inputs"] for batch in islice(loader, 3)], decoded)
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(loader.dataset.cache)) is None


def test_an_epoch_may_grow_with_the_images_within_a_range():
    assert [len(EpochSampler(range(images), 8, (20, 50), seed=0)) // 8 for images in (10, 30, 99)] == [20, 30, 50]
