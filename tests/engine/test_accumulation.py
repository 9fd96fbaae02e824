import torch
from runs import arguments, outcome

from mmda.cli import train
from mmda.detection import TeacherEMAHook


def test_micro_batches_give_the_whole_batchs_update(request, tmp_path):
    same = ["stages.adapt=None", "stages.fine_tune=None", "batch_size=4", "model.precision=fp32", "epochs.pretrain=1"]
    same += ["regressor.backbone.norm_eval=True", "optimizers.pretrain.type=SGD", "optimizers.pretrain.lr=0.01"]
    for parts in (1, 2):
        train.main(arguments("label_gap", request, tmp_path / f"run{parts}", *same, f"micro_batches={parts}"))
    torch.testing.assert_close(outcome(tmp_path / "run1")[0], outcome(tmp_path / "run2")[0], rtol=1e-4, atol=1e-6)


def test_the_teacher_moves_once_for_each_update(request, tmp_path, monkeypatch):
    events, lerp = [], torch._foreach_lerp_
    monkeypatch.setattr(torch, "_foreach_lerp_", lambda *args: events.append("average") or lerp(*args))
    watch = TeacherEMAHook.before_train

    def and_watch(self, runner):
        watch(self, runner)
        runner.optim_wrapper.optimizer.register_step_post_hook(lambda *_: events.append("update"))
        runner.model.register_forward_hook(lambda _, __, ___: events.append("forward"))

    monkeypatch.setattr(TeacherEMAHook, "before_train", and_watch)
    options = ["stages.burn_in=None", "micro_batches=2", "train_cfg.max_iters=3", "datasets.test=None"]
    train.main(arguments("cctf", request, tmp_path / "run", *options))
    assert events == ["forward", "forward", "update", "average"] * 3
