# CCTF Table 6, with a softmax head in place of the consistent one.
_base_ = "../faster-rcnn_vgg16_city2foggy.py"

model = dict(detector=dict(roi_head=dict(bbox_head=dict(type="Shared2FCBBoxHead"))), pseudo_threshold=0.8)
