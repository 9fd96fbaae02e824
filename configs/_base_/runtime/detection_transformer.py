# The paper's lengths with the optimiser that transformers need.
_base_ = "detection_paper.py"

batch_size = 4
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=2e-4, weight_decay=1e-4, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1), sampling_offsets=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=0.1),
)
