# Small enough for a CPU: three stages of ResNet-18, frozen as the paper freezes ResNet-101, and a thin pyramid.
_base_ = "faster-rcnn_vgg16.py"

pretrained = "timm/resnet18.tv_in1k"
image_scale = dict(_use_="schedule_scale", _default_=(320, 320))
backbone_channels = 256
detector = dict(
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
        frozen_stages=1,
    ),
    neck=dict(type="FPN", in_channels=[64, 128, 256], out_channels=64, num_outs=4),
    rpn_head=dict(
        in_channels=64, feat_channels=64, anchor_generator=dict(base_sizes=None, scales=[4], strides=[4, 8, 16, 32])
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(sampling_ratio=1), out_channels=64, featmap_strides=[4, 8, 16], finest_scale=16
        ),
        bbox_head=dict(in_channels=64, fc_out_channels=256),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=300, max_per_img=300), rcnn=dict(sampler=dict(num=128, pos_fraction=0.5))),
    test_cfg=dict(rpn=dict(nms_pre=300, max_per_img=300), rcnn=dict(max_per_img=200)),
)
