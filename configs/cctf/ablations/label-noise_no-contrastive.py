# CCTF Figure 7's other curve.
_base_ = "../faster-rcnn_vgg16_city2foggy.py"

model = dict(label_noise=0.5, objectives=dict(contrastive=None))
