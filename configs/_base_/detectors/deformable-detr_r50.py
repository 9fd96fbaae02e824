# Deformable DETR on ResNet-50.
_base_ = "imagenet_input.py"

pretrained = "timm/resnet50.tv_in1k"
image_scale = dict(_use_="schedule_scale", _default_=(1333, 800))
backbone_channels = 2048
detector = dict(
    type="DeformableDETR",
    num_queries=300,
    with_box_refine=True,
    backbone=dict(type="ResNet", depth=50, out_indices=(1, 2, 3), frozen_stages=1),
    neck=dict(
        type="ChannelMapper",
        in_channels=[512, 1024, 2048],
        out_channels=256,
        kernel_size=1,
        act_cfg=None,
        norm_cfg=dict(type="GN", num_groups=32),
        num_outs=4,
    ),
    encoder=dict(num_layers=6, layer_cfg=dict(self_attn_cfg=dict(embed_dims=256))),
    decoder=dict(
        post_norm_cfg=None,
        num_layers=6,
        layer_cfg=dict(self_attn_cfg=dict(embed_dims=256, num_heads=8), cross_attn_cfg=dict(embed_dims=256)),
    ),
    positional_encoding=dict(num_feats=128, normalize=True, offset=-0.5),
    bbox_head=dict(
        type="DeformableDETRHead",
        num_classes=dict(_use_="num_classes"),
        sync_cls_avg_factor=True,
        loss_cls=dict(type="FocalLoss", use_sigmoid=True, loss_weight=2.0),
    ),
    train_cfg=dict(
        assigner=dict(
            type="HungarianAssigner",
            match_costs=[
                dict(type="FocalLossCost", weight=2.0),
                dict(type="BBoxL1Cost", weight=5.0, box_format="xywh"),
                dict(type="IoUCost", iou_mode="giou", weight=2.0),
            ],
        )
    ),
    test_cfg=dict(max_per_img=100),
)
