# FCOS, small enough for a CPU.
_base_ = "fcos_r50-fpn.py"

pretrained = "timm/resnet18.tv_in1k"
image_scale = dict(_use_="schedule_scale", _default_=(320, 320))
backbone_channels = 256
detector = dict(
    backbone=dict(depth=18, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2)),
    neck=dict(in_channels=[128, 256], out_channels=64, num_outs=3),
    bbox_head=dict(
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        strides=[8, 16, 32],
        regress_ranges=((-1, 32), (32, 64), (64, 1e8)),
    ),
    test_cfg=dict(nms_pre=500, max_per_img=200),
)
