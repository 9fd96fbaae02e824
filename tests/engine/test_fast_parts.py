import copy
from types import SimpleNamespace

import torch
from building import FOG_CCTF, model_and_batch, stage_config
from mmengine.hooks import LoggerHook
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper

from mmda.engine.hooks import CompileHook, DeferredInfoHook


def test_the_fused_step_is_the_stock_step():
    stock = torch.nn.Sequential(
        *(layer for _ in range(3) for layer in (torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)))
    )
    ours, inputs = copy.deepcopy(stock), torch.randn(5, 3)
    for model, kind in ((stock, "OptimWrapper"), (ours, "mmda.FusedOptimWrapper")):
        optimizer = dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=0.1)
        optimizer |= dict(fused=True) if model is ours else {}
        cfg = dict(type=kind, optimizer=optimizer, paramwise_cfg=dict(norm_decay_mult=0), clip_grad=dict(max_norm=0.5))
        wrapper = build_optim_wrapper(model, cfg)
        for _ in range(3):
            wrapper.update_params((model(inputs) - inputs).square().sum())
    assert len(wrapper.optimizer.param_groups) == 2
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())


def test_logged_values_are_all_there_when_they_are_printed():
    hub, hook = MessageHub.get_instance("deferred"), DeferredInfoHook()
    loader = torch.utils.data.DataLoader(range(99))
    runner = SimpleNamespace(message_hub=hub, hooks=[LoggerHook(3)], train_dataloader=loader, epoch=0, iter=0)
    runner.max_epochs, runner.max_iters = 1, 4
    hook.before_train(runner)
    logged = []
    for runner.iter in range(4):
        hook.after_train_iter(runner, runner.iter, outputs=dict(loss=torch.tensor(float(runner.iter))))
        logged.append(hub.get_scalar("train/loss").data[0].tolist() if hub.log_scalars else [])
    assert logged == [[], [], [0, 1, 2], [0, 1, 2, 3]]


def test_compiling_waits_for_a_long_run_and_stops_after_two_image_sizes(fog, monkeypatch):
    graphs, compile = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f: compile(f, backend=lambda graph, _: graphs.append(graph) or graph))
    monkeypatch.setattr(torch._dynamo.config, "suppress_errors", False)
    model, _ = model_and_batch(stage_config(FOG_CCTF, fog))
    eager, hook = model.extract, CompileHook(min_iters=100, devices=["cpu"])
    hook.before_train(SimpleNamespace(model=model, iter=50, max_iters=100))
    assert model.extract is eager
    hook.before_train(SimpleNamespace(model=model, iter=0, max_iters=100))
    for size in [(64, 96), (96, 128), (128, 64), (160, 96), (96, 96)]:
        images = torch.randn(2, 3, *size)
        torch.testing.assert_close(model.extract(model.student, images), eager(model.student, images))
    assert len(graphs) == 2
