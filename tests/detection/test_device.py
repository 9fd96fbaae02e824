"""The GPU branches, on a simulated device."""

import copy

import numpy as np
import pytest
import torch
from building import FOG_CCTF, stage_config
from mmengine.runner import Runner
from simulated_device import DEVICE, simulated_device

from mmda.engine.optimizer import FusedOptimWrapper
from mmda.registry import MODELS


def test_the_simulation_sees_waits_and_mixed_devices():
    with simulated_device() as counts:
        values = torch.arange(4.0).to(DEVICE, non_blocking=True) * 2
        assert not counts.waits
        assert values[values > 2].tolist() == [4, 6] and values.new_tensor([1.0]).item() == 1
        assert counts.waits.total() == 4
        with pytest.raises(RuntimeError, match="both"):
            values + torch.ones(4)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_cctf_step_gives_the_cpus_losses_with_few_waits(fog, batch_size):
    options = {"model.precision": "fp32", "model.pseudo_threshold": 0.0, "detector.test_cfg.rcnn.score_thr": 0.0}
    cfg = stage_config(FOG_CCTF, fog, batch_size=batch_size, **options, **{"detector.test_cfg.rcnn.max_per_img": 9})
    model, batch = MODELS.build(cfg.model), next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    model.init_weights()

    def step(model):
        torch.manual_seed(0), np.random.seed(0)
        wrapper = FusedOptimWrapper(torch.optim.SGD(model.student.parameters(), lr=0.1), clip_grad=dict(max_norm=1))
        return model.train().train_step(copy.deepcopy(batch), wrapper)

    expected, moved = step(copy.deepcopy(model)), copy.deepcopy(model)
    with simulated_device() as counts:
        moved.to(DEVICE)
        counts.waits.clear()
        losses = step(moved)
        assert counts.waits.total() <= 16, counts.waits
        losses = {key: value.cpu() for key, value in losses.items()}
    assert losses["pseudo_boxes"] == 9
    torch.testing.assert_close(losses, dict(expected), rtol=1e-3, atol=1e-4)
