# Small enough for a CPU.
_base_ = "r50.py"

pretrained = "timm/resnet18.tv_in1k"
image_scale = (160, 160)
regressor = dict(backbone=dict(depth=18), head=dict(in_channels=512))
