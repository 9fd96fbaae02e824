# A sum of local counts on images of one fixed size, learnt from totals alone. It was the default of version 1.
model = dict(_use_="regressor", type="mmda.LocalCounter", head=dict(widths=(128,)))
stretch = dict(together=True, max_gain=4)
variation = dict(
    _use_="augment",
    turn=dict(mirror=True),
    jitter=dict(
        type="mmda.StrongAugment", jitter=(0.3, 0.3, 0.3, 0), jitter_prob=1, grey_prob=0, blur_prob=0, erase=()
    ),
)

# Each stage names the images that it learns from as `fitted`.
train_dataloader = dict(
    _use_="shuffled_loader",
    dataset=dict(_use_="fitted", pipeline=[dict(_use_="prepare"), dict(_use_="variation"), dict(_use_="pack")]),
)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.01, fused=True), clip_grad=dict(max_norm=1))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=10),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
unit = dict(type="mmda.CountUnitHook", images=dict(_use_="ordered_loader", dataset=dict(_use_="fitted", spread=64)))
interval = None
method_hooks = dict(
    label_range=dict(type="mmda.LabelRangeHook"), unit=dict(_use_="unit"), interval=dict(_use_="interval")
)

stages = dict(
    pretrain=dict(
        fitted=dict(_use_="datasets.source"),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="epochs.pretrain")),
    ),
    # Half of the k labels are kept back at first, so that the errors on them can set the intervals.
    rehearse=dict(
        fitted=dict(_use_="k_labelled", half=0),
        interval=dict(
            type="mmda.IntervalHook", images=dict(_use_="ordered_loader", dataset=dict(_use_="k_labelled", half=1))
        ),
        train_dataloader=dict(_use_="few_loader"),
        train_cfg=dict(by_epoch=True, max_epochs=4),
    ),
    fine_tune=dict(
        fitted=dict(_use_="k_labelled"),
        train_dataloader=dict(_use_="few_loader", sampler=dict(steps=dict(_use_="tuning_steps"))),
        train_cfg=dict(by_epoch=True, max_epochs=6),
    ),
)
