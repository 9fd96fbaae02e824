# The usual ResNet-50 and feature pyramid.
_base_ = "faster-rcnn_r18.py"

pretrained = "timm/resnet50.tv_in1k"
image_scale = dict(_use_="schedule_scale", _default_=(1333, 800))
backbone_channels = 2048
detector = dict(
    backbone=dict(depth=50, num_stages=4, strides=(1, 2, 2, 2), dilations=(1, 1, 1, 1), out_indices=(0, 1, 2, 3)),
    neck=dict(in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=5),
    rpn_head=dict(in_channels=256, feat_channels=256, anchor_generator=dict(scales=[8], strides=[4, 8, 16, 32, 64])),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(sampling_ratio=0), out_channels=256, featmap_strides=[4, 8, 16, 32], finest_scale=56
        ),
        bbox_head=dict(in_channels=256, fc_out_channels=1024),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=2000, max_per_img=1000), rcnn=dict(sampler=dict(num=512, pos_fraction=0.25))
    ),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=1000), rcnn=dict(max_per_img=100)),
)
