# FCOS, a one-stage detector, on ResNet-50.
_base_ = "imagenet_input.py"

pretrained = "timm/resnet50.tv_in1k"
image_scale = dict(_use_="schedule_scale", _default_=(1333, 800))
backbone_channels = 2048
detector = dict(
    type="FCOS",
    data_preprocessor=dict(pad_size_divisor=32),
    backbone=dict(type="ResNet", depth=50, out_indices=(1, 2, 3), frozen_stages=1),
    neck=dict(type="FPN", in_channels=[512, 1024, 2048], out_channels=256, add_extra_convs="on_output", num_outs=5),
    bbox_head=dict(
        type="FCOSHead",
        num_classes=dict(_use_="num_classes"),
        in_channels=256,
        strides=[8, 16, 32, 64, 128],
        norm_on_bbox=True,
        center_sampling=True,
        centerness_on_reg=True,
        loss_bbox=dict(type="GIoULoss"),
    ),
    test_cfg=dict(nms_pre=1000, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.6), max_per_img=100),
)
