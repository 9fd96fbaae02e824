# A frozen DINOv2 ViT-S under a pyramid.
_base_ = "faster-rcnn_r50-fpn.py"

pretrained = "timm/vit_small_patch14_dinov2.lvd142m"
backbone_channels = 384
detector = dict(
    backbone=dict(
        _delete_=True,
        type="mmda.TimmPyramid",
        model_name="vit_small_patch14_dinov2",
        frozen=True,
        dynamic_img_size=True,
        dynamic_img_pad=True,
    ),
    neck=dict(in_channels=[384] * 4),
)
