# The default of `count`: a density map, learnt from counts, points or boxes. docs/counting.md describes each stage.
classes = []  # The names to count apart. With none, all objects are one class.
model = dict(
    type="mmda.DensityCounter",
    backbone=dict(_use_="regressor.backbone", out_indices=(0, 1, 2), frozen_stages=1, norm_eval=True),
    classes=dict(_use_="classes"),
    pretrained=dict(_use_="pretrained"),
)
test_pipeline = [dict(type="mmda.PackInfo")]
stretch = dict()  # Unused here, but the runtime refers to it.

crop_side = 160
canvas_parts = 5  # A canvas has about the area of this many crops.
canvas_size = dict(side=dict(_use_="crop_side"), parts=dict(_use_="canvas_parts"))
canvases = dict(type="mmda.CountCanvases", classes=dict(_use_="classes"), **canvas_size)
target_canvases = dict(_use_="k_labelled", **canvases)
# A sample is a canvas of several images, so it is a whole batch.
train_dataloader = dict(
    batch_size=1,
    num_workers=dict(_use_="num_workers"),
    sampler=dict(type="mmda.EpochSampler", batch_size=1, steps=dict(_use_="epoch_steps")),
)
# On a handful of images the backbone learns slowly, or it would fit their noise. Earlier stages have data to spare.
even_rates = dict(custom_keys=dict(head=dict(lr_mult=2)))
optim_wrapper = dict(
    type="mmda.FusedOptimWrapper",
    optimizer=dict(type="AdamW", lr=1.5e-4, betas=(0.9, 0.99), weight_decay=0.01, fused=True),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=6))),
    clip_grad=dict(max_norm=1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=10),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
method_hooks = dict(fit=dict(type="mmda.DensityFitHook"))

stage_epochs = dict(generated=40, pretrain=15, cross_validate=3, fine_tune=10)
stages = dict(
    generated=dict(
        train_dataloader=dict(dataset=dict(type="mmda.BlobCanvases", **canvas_size)),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="stage_epochs.generated")),
        optim_wrapper=dict(optimizer=dict(lr=6e-4), paramwise_cfg=even_rates),
        method_hooks=dict(fit=None),
        test_dataloader=None,
    ),
    pretrain=dict(
        train_dataloader=dict(
            dataset=dict(_use_="datasets.source", **canvases, zoom_range=1.5, repaint=0.5, blobs=0.3)
        ),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="stage_epochs.pretrain")),
        optim_wrapper=dict(optimizer=dict(lr=3e-4), paramwise_cfg=even_rates),
    ),
    # Two copies each learn from half of the k images. Their errors on the other half set the intervals.
    cross_validate=dict(
        model=dict(folds=2),
        train_dataloader=dict(
            dataset=dict(_use_="target_canvases", folds=2), sampler=dict(steps=dict(_use_="tuning_steps"))
        ),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="stage_epochs.cross_validate")),
        test_dataloader=None,
    ),
    fine_tune=dict(
        train_dataloader=dict(dataset=dict(_use_="target_canvases"), sampler=dict(steps=dict(_use_="tuning_steps"))),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="stage_epochs.fine_tune")),
        method_hooks=dict(fit=dict(images=dict(_use_="datasets.target"))),
    ),
)
