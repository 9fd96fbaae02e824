# CCTF's schedule: 60k iterations of burn-in, then 40k with the teacher, at a constant rate.
_base_ = "detection.py"

batch_size = 8  # Source images on each GPU, with as many target images. The rate suits two GPUs.
num_workers = 8
ema_decay = 0.9996
train_cfg = dict(type="IterBasedTrainLoop", max_iters=40_000, val_interval=5000)
optim_wrapper = dict(
    type="mmda.FusedOptimWrapper",
    optimizer=dict(type="SGD", lr=0.016, momentum=0.9, weight_decay=1e-4, fused=True),
    paramwise_cfg=dict(norm_decay_mult=0),
    clip_grad=dict(max_norm=10),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
stages = dict(
    burn_in=dict(
        ema_decay=0,
        train_cfg=dict(max_iters=60_000),
        param_scheduler=[dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=1000)],
    ),
)

# Validation only reports: nothing is chosen by it.
val_dataloader = dict(_use_="test_dataloader")
val_evaluator = dict(_use_="test_evaluator")
val_cfg = dict(type="ValLoop")
