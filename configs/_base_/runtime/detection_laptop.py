# A few hundred iterations, for two CPU cores.
_base_ = "detection.py"

batch_size = 4
num_workers = 0
ema_decay = 0.99
train_cfg = dict(type="IterBasedTrainLoop", max_iters=500)
optim_wrapper = dict(
    type="mmda.FusedOptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-4, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
# What mmda.Muon leaves to AdamW. The names are in full, since mmengine applies only the longest key that matches.
output_layers = {
    "rpn_head.rpn_cls": dict(orthogonal=False),
    "rpn_head.rpn_reg": dict(orthogonal=False),
    "roi_head.bbox_head.fc_cls": dict(orthogonal=False),
    "roi_head.bbox_head.fc_reg": dict(orthogonal=False),
}
param_scheduler = [dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30)]
default_hooks = dict(checkpoint=dict(interval=100))
stages = dict(
    burn_in=dict(ema_decay=0.97, train_cfg=dict(max_iters=300), optim_wrapper=dict(optimizer=dict(lr=5e-4))),
)
