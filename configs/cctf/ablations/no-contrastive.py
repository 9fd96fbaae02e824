# CCTF Table 6, without contrastive learning.
_base_ = "../faster-rcnn_vgg16_city2foggy.py"

model = dict(objectives=dict(contrastive=None))
