import copy

import pytest
import torch
from runs import arguments, outcome

from mmda.cli import train
from mmda.data.views import ViewMaker
from mmda.detection import ObjectContrastiveLoss
from mmda.engine.divergence import StepGuard


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_steps_that_are_not_finite_leave_no_trace(kind, fused):
    ours = torch.nn.Linear(3, 2)
    theirs, options = (
        copy.deepcopy(ours),
        dict(lr=0.1, weight_decay=0.1) | (dict(momentum=0.9) if kind == "SGD" else {}),
    )
    for model, factors in ((theirs, [1, 2, 3]), (ours, [torch.nan, 1, torch.inf, 2, torch.nan, 3])):
        optimizer = getattr(torch.optim, kind)(model.parameters(), **options, **(dict(fused=True) if fused else {}))
        guard = StepGuard(optimizer)
        for factor in factors:
            optimizer.zero_grad()
            (factor * model(torch.ones(3)).square().sum()).backward()
            optimizer.step()
            assert guard.skipped == (factor not in (1, 2, 3))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("method", ["cctf", "dann"])
def test_a_bad_batch_reaches_no_weight_statistic_or_teacher(method, request, tmp_path, monkeypatch):
    forward, calls = ViewMaker.forward, []

    def spoiled(self, data, training=False):
        data = forward(self, data, training)
        calls.append(training)
        if training and sum(calls) == 3:
            next(iter(data["inputs"].values()))[0, 0, 0, 0] = torch.nan
        return data

    monkeypatch.setattr(ViewMaker, "forward", spoiled)
    train.main(arguments(method, request, tmp_path / "run", "stages.burn_in=None"))
    assert all(tensor.isfinite().all() for tensor in outcome(tmp_path / "run")[0].values())
    assert "not finite in 1 of the last" in next(tmp_path.glob("run/adapt/*/*.log")).read_text()


@pytest.mark.parametrize(
    ("loss", "named"), [(lambda weight: weight * torch.inf, "contrastive.loss"), (torch.sqrt, "the gradient")]
)
def test_lasting_divergence_stops_the_run_and_names_the_term(loss, named, request, tmp_path, monkeypatch):
    def forward(self, step):
        return dict(loss=loss(0 * step.model.student.rpn_head.rpn_conv.weight.sum()))

    monkeypatch.setattr(ObjectContrastiveLoss, "forward", forward)
    with pytest.raises(SystemExit, match=f"diverged: {named} was not finite in 8 of"):
        train.main(arguments("cctf", request, tmp_path / "run", "stages.burn_in=None"))
    assert not (tmp_path / "run/adapt/model.pth").exists()


def test_a_fused_optimiser_that_resumes_an_unfused_ones_state_still_skips():
    weight = torch.nn.Parameter(torch.ones(2))
    earlier, resumed = (torch.optim.AdamW([weight], lr=0.1, fused=fused) for fused in (None, True))
    weight.grad = torch.ones(2)
    earlier.step()
    resumed.load_state_dict(earlier.state_dict())
    StepGuard(resumed)
    before, weight.grad = weight.detach().clone(), torch.full((2,), torch.nan)
    resumed.step()
    assert torch.equal(weight, before)
