# ResNet-101 up to its fourth stage, at stride 16, with frozen batch norm.
_base_ = "faster-rcnn_vgg16.py"

pretrained = "timm/resnet101.tv_in1k"
backbone_channels = 1024
detector = dict(
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=101,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
        frozen_stages=1,
        norm_cfg=dict(type="BN", requires_grad=False),
    ),
    rpn_head=dict(in_channels=1024, feat_channels=1024, anchor_generator=dict(strides=[16])),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=1024, featmap_strides=[16]), bbox_head=dict(in_channels=1024)),
)
