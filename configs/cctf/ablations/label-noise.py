# CCTF Figure 7. Vary model.label_noise from 0 to 1.
_base_ = "../faster-rcnn_vgg16_city2foggy.py"

model = dict(label_noise=0.5)
