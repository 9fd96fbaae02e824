model = dict(
    type='mmda.DomainAdaptiveDetector',
    detector=dict(
        data_preprocessor=dict(
            type='DetDataPreprocessor',
            mean=[123.675, 116.28, 103.53],
            std=[58.395, 57.12, 57.375],
            bgr_to_rgb=True,
            pad_size_divisor=32,
        ),
        type='mmda.BatchedFasterRCNN',
        backbone=dict(
            type='ResNet',
            depth=18,
            num_stages=1,
            strides=(1,),
            dilations=(1,),
            out_indices=(0,),
            frozen_stages=1,
            base_channels=2,
            stem_channels=2,
        ),
        neck=dict(type='FPN', in_channels=[2], out_channels=4, num_outs=1),
        rpn_head=dict(
            type='RPNHead',
            in_channels=4,
            feat_channels=4,
            anchor_generator=dict(
                type='AnchorGenerator',
                base_sizes=None,
                scales=[4],
                ratios=[0.5, 1, 2],
                strides=[4],
            ),
            bbox_coder=dict(type='DeltaXYWHBBoxCoder'),
            loss_cls=dict(type='CrossEntropyLoss', use_sigmoid=True),
            loss_bbox=dict(type='L1Loss'),
        ),
        roi_head=dict(
            type='StandardRoIHead',
            bbox_roi_extractor=dict(
                type='SingleRoIExtractor',
                roi_layer=dict(type='RoIAlign', output_size=7, sampling_ratio=1),
                out_channels=4,
                featmap_strides=[4],
                finest_scale=16,
            ),
            bbox_head=dict(
                type='Shared2FCBBoxHead',
                in_channels=4,
                fc_out_channels=4,
                num_classes=3,
                loss_bbox=dict(type='L1Loss'),
            ),
        ),
        train_cfg=dict(
            rpn=dict(
                assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.0001),
                sampler=dict(type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False),
                allowed_border=-1,
                pos_weight=-1,
            ),
            rpn_proposal=dict(
                nms_pre=300,
                max_per_img=300,
                nms=dict(type='nms', iou_threshold=0.7),
                min_bbox_size=0,
            ),
            rcnn=dict(
                assigner=dict(
                    type='MaxIoUAssigner',
                    pos_iou_thr=0.5,
                    neg_iou_thr=0.5,
                    match_low_quality=False,
                ),
                sampler=dict(type='RandomSampler', num=128, pos_fraction=0.5),
                pos_weight=-1,
            ),
        ),
        test_cfg=dict(
            rpn=dict(nms_pre=300, max_per_img=300, nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0),
            rcnn=dict(score_thr=0.05, nms=dict(type='nms', iou_threshold=0.5), max_per_img=200),
        ),
    ),
    pretrained=None,
    views=dict(
        sup=dict(
            domain='source',
            steps=dict(
                style=dict(type='mmda.TargetPalette'),
                strong=dict(type='mmda.StrongAugment', erase=()),
            ),
            zoom=(0.55, 1.6),
        ),
        unsup_teacher=dict(domain='target'),
        unsup_student=dict(
            domain='target',
            steps=dict(strong=dict(type='mmda.StrongAugment', erase=())),
            zoom=(0.55, 1.6),
        ),
    ),
    pseudo_threshold=dict(type='mmda.AdaptiveThreshold'),
    objectives=dict(pseudo_label=dict(type='mmda.PseudoLabelLoss', weight=1.0)),
)
train_dataloader = dict(
    pin_memory=False,
    batch_size=4,
    num_workers=0,
    sampler=dict(type='mmda.StreamSampler'),
    dataset=dict(
        source=dict(
            type='mmda.BoxedImages',
            data_root='',
            classes=['disc', 'square', 'triangle'],
            path='clear/train.json',
        ),
        target=dict(type='mmda.UnlabelledImages', data_root='', path='foggy/train'),
        type='mmda.DomainPair',
        fixed=dict(
            load=dict(type='mmda.LoadImage'),
            boxes=dict(type='LoadAnnotations'),
            resize=dict(type='Resize', scale=(128, 128), keep_ratio=True),
        ),
        random=dict(
            flip=dict(type='RandomFlip', prob=0.5),
            pack=dict(
                type='PackDetInputs',
                meta_keys=('img_path', 'ori_shape', 'img_shape', 'homography_matrix'),
            ),
        ),
        cache_dir='detect',
    ),
)
train_cfg = dict(type='IterBasedTrainLoop', max_iters=4)
optim_wrapper = dict(
    type='mmda.FusedOptimWrapper',
    optimizer=dict(type='AdamW', lr=0.0003, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=30)]
randomness = dict(seed=0)
test_dataloader = dict(
    pin_memory=False,
    batch_size=4,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='mmda.BoxedImages',
        data_root='',
        classes=['disc', 'square', 'triangle'],
        path='foggy/test.json',
        test_mode=True,
        pipeline=[
            dict(type='mmda.LoadImage'),
            dict(type='Resize', scale=(128, 128), keep_ratio=True),
            dict(type='LoadAnnotations'),
            dict(type='PackDetInputs'),
        ],
    ),
)
test_cfg = dict(type='TestLoop')
test_evaluator = dict(type='mmda.AP50Metric', rule='voc')
default_scope = 'mmda'
default_hooks = dict(
    runtime_info=dict(type='mmda.DeferredInfoHook'),
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type='mmda.ResumeHook', by_epoch=False, interval=3, max_keep_ckpts=1),
)
env_cfg = dict(mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
launcher = 'none'
log_level = 'INFO'
log_processor = dict(by_epoch=False, window_size=50, mean_pattern='.*(loss|time|pseudo_boxes).*')
visualizer = dict(type='DetLocalVisualizer')
custom_imports = dict(imports=['mmda'])
predict_pipeline = [
    dict(type='mmda.LoadImage'),
    dict(type='Resize', scale=(128, 128), keep_ratio=True),
    dict(type='PackDetInputs'),
]
custom_hooks = [
    dict(type='mmda.TeacherEMAHook', decay=0.99),
    dict(type='mmda.CompileHook'),
    dict(
        type='mmda.TeacherSelectionHook',
        images=dict(
            type='mmda.UnlabelledImages',
            data_root='',
            path='foggy/train',
            pipeline=[
                dict(type='mmda.LoadImage'),
                dict(type='Resize', scale=(128, 128), keep_ratio=True),
                dict(type='PackDetInputs'),
            ],
        ),
        checks=10,
    ),
]
