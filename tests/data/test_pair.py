from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import TRANSFORMS

from building import FOG_CCTF, stage_config
from miniatures import save_image
from mmda.data.sampler import Draw, StreamSampler
from mmda.errors import InputError
from mmda.registry import DATASETS


def draws(sizes, n, skip=0, rank=0, world_size=1):
    sampler = StreamSampler(SimpleNamespace(streams=[range(size) for size in sizes]), seed=3)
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
    assert pair.target.get_data_info(0)["instances"]
    boxes = {view: len(sample.gt_instances) for view, sample in pair[0]["data_samples"].items()}
    assert boxes["sup"] > 0 and boxes["unsup_teacher"] == boxes["unsup_student"] == 0


def test_a_sample_depends_only_on_its_draw(fog):
    pair = DATASETS.build(stage_config(FOG_CCTF, fog).train_dataloader.dataset)
    state = torch.get_rng_state()
    first, other, again = (pair[Draw((1, 2), seed)]["inputs"] for seed in (5, 6, 5))
    assert all(torch.equal(first[view], again[view]) for view in first)
    assert not torch.equal(first["sup"], other["sup"])
    assert not torch.equal(first["unsup_teacher"], first["unsup_student"])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("shape", "dtype"), [((33, 47, 3), np.uint8), ((33, 47, 3), np.float32), ((33, 47), np.uint8)])
def test_fourier_mix_works_alone_in_an_mmdet_pipeline(tmp_path, shape, dtype):
    from PIL import Image

    Image.new("RGB", (20, 90), (200, 100, 50)).save(tmp_path / "flat.png")
    transform = TRANSFORMS.build(dict(type="mmda.FourierMix", target=str(tmp_path), _scope_="mmdet"))
    image = np.random.default_rng(0).integers(0, 40, shape).astype(dtype)
    mixed = transform(dict(img=image))["img"]
    assert (mixed.shape, mixed.dtype) == (shape, dtype)
    np.testing.assert_allclose(mixed.mean((0, 1)), [50, 100, 200] if len(shape) == 3 else 124, atol=0.6)


def test_fourier_mix_without_a_target_says_so(tmp_path):
    results = TRANSFORMS.build(dict(type="mmda.LoadImage"))(dict(img_path=save_image(tmp_path / "a.png")))
    with pytest.raises(InputError, match="target=FOLDER"):
        TRANSFORMS.build(dict(type="mmda.FourierMix"))(results)
