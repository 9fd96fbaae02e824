# The counting paper's network.
pretrained = "timm/resnet50.tv_in1k"
image_scale = (320, 320)
regressor = dict(
    type="mmda.ImageRegressor",
    backbone=dict(type="mmpretrain.ResNet", depth=50),
    head=dict(type="mmda.DenseHead", in_channels=2048),
    pretrained=dict(_use_="pretrained"),
)
