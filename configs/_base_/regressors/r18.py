# Small enough for a CPU: three stages of ResNet-18.
_base_ = "r50.py"

pretrained = "timm/resnet18.tv_in1k"
image_scale = (224, 224)
regressor = dict(
    backbone=dict(depth=18, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,)),
    head=dict(in_channels=256),
)
