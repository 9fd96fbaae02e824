model = dict(
    type='mmda.LocalCounter',
    backbone=dict(
        type='mmpretrain.ResNet',
        depth=18,
        num_stages=1,
        strides=(1,),
        dilations=(1,),
        out_indices=(0,),
        base_channels=2,
        stem_channels=2,
    ),
    head=dict(type='mmda.DenseHead', in_channels=2, widths=(4,)),
    pretrained=None,
)
train_dataloader = dict(
    pin_memory=False,
    batch_size=8,
    num_workers=0,
    sampler=dict(type='mmda.EpochSampler', batch_size=8, steps=(20, 50)),
    dataset=dict(
        pipeline=[
            dict(
                type='mmda.Steps',
                load=dict(type='mmda.LoadImage'),
                roi=dict(type='mmda.MaskRoi'),
                resize=dict(type='Resize', scale=(64, 64), backend='pillow', interpolation='bicubic'),
                stretch=dict(together=True, max_gain=4, type='mmda.StretchContrast'),
            ),
            dict(
                type='mmda.Steps',
                turn=dict(type='mmda.RandomTurn', mirror=True),
                jitter=dict(
                    type='mmda.StrongAugment',
                    jitter=(0.3, 0.3, 0.3, 0),
                    jitter_prob=1,
                    grey_prob=0,
                    blur_prob=0,
                    erase=(),
                ),
            ),
            dict(type='mmda.PackCount'),
        ],
        type='mmda.CountedImages',
        data_root='',
        path='T3/counts_train.csv',
        k=4,
        draw=0,
    ),
)
train_cfg = dict(by_epoch=True, max_epochs=1)
optim_wrapper = dict(
    optimizer=dict(type='AdamW', lr=0.0002, weight_decay=0.01, fused=True),
    clip_grad=dict(max_norm=1),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=10),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
randomness = dict(seed=0)
test_dataloader = dict(
    pin_memory=False,
    batch_size=16,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        pipeline=[
            dict(
                type='mmda.Steps',
                load=dict(type='mmda.LoadImage'),
                roi=dict(type='mmda.MaskRoi'),
                resize=dict(type='Resize', scale=(64, 64), backend='pillow', interpolation='bicubic'),
                stretch=dict(together=True, max_gain=4, type='mmda.StretchContrast'),
            ),
            dict(type='mmda.PackCount'),
        ],
        type='mmda.CountedImages',
        data_root='',
        path='T3/counts_test.csv',
        test_mode=True,
        exclude=dict(
            type='mmda.CountedImages',
            data_root='',
            path='T3/counts_train.csv',
            k=4,
            draw=0,
        ),
    ),
)
test_cfg = dict(type='TestLoop')
test_evaluator = dict(type='mmda.CountMetric')
default_scope = 'mmda'
default_hooks = dict(
    runtime_info=dict(type='mmda.DeferredInfoHook'),
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type='mmda.ResumeHook', by_epoch=False, interval=3, max_keep_ckpts=1),
)
env_cfg = dict(mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
launcher = 'none'
log_level = 'INFO'
log_processor = dict(by_epoch=False, window_size=50, mean_pattern='.*(loss|time|mmd|ggo|discriminator).*')
custom_imports = dict(imports=['mmda'])
predict_pipeline = [
    dict(
        type='mmda.Steps',
        load=dict(type='mmda.LoadImage'),
        roi=dict(type='mmda.MaskRoi'),
        resize=dict(type='Resize', scale=(64, 64), backend='pillow', interpolation='bicubic'),
        stretch=dict(together=True, max_gain=4, type='mmda.StretchContrast'),
    ),
    dict(type='mmda.PackCount'),
]
custom_hooks = [
    dict(type='mmda.LabelRangeHook'),
    dict(
        type='mmda.CountUnitHook',
        images=dict(
            batch_size=16,
            num_workers=0,
            sampler=dict(type='DefaultSampler', shuffle=False),
            dataset=dict(
                pipeline=[
                    dict(
                        type='mmda.Steps',
                        load=dict(type='mmda.LoadImage'),
                        roi=dict(type='mmda.MaskRoi'),
                        resize=dict(type='Resize', scale=(64, 64), backend='pillow', interpolation='bicubic'),
                        stretch=dict(together=True, max_gain=4, type='mmda.StretchContrast'),
                    ),
                    dict(type='mmda.PackCount'),
                ],
                type='mmda.CountedImages',
                data_root='',
                path='T3/counts_train.csv',
                k=4,
                draw=0,
                spread=64,
            ),
        ),
    ),
]
