# The default of `detect`: ResNet-18 for fine detail, beside a frozen DINOv2 ViT-S whose features carry across styles.
_base_ = "faster-rcnn_r18.py"

foundation = "timm/vit_small_patch14_dinov2.lvd142m"
backbone_channels = 640
detector = dict(
    backbone=dict(
        _delete_=True,
        type="mmda.FoundationFusion",
        conv=_base_.detector.backbone,
        transformer=dict(model_name="vit_small_patch14_dinov2"),
        foundation=dict(_use_="foundation"),
    ),
    # Each position is normalised alone, so that a crop, a tile and a whole image are treated alike.
    neck=dict(in_channels=[64, 128, 640, 640], num_outs=5, norm_cfg=dict(type="mmda.LayerNorm2d")),
    rpn_head=dict(
        anchor_generator=dict(strides=[4, 8, 16, 32, 64]),
        # Unweighted, these losses are a twentieth of the RoI head's, and hardly shape the features that both share.
        loss_cls=dict(loss_weight=3.0),
        loss_bbox=dict(loss_weight=10.0),
    ),
    roi_head=dict(bbox_roi_extractor=dict(featmap_strides=[4, 8, 16, 32], finest_scale=24)),
    test_cfg=dict(rcnn=dict(vote_iou=0.6)),
)
