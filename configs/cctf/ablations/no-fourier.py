# CCTF Table 6, without the Fourier transform.
_base_ = "../faster-rcnn_vgg16_city2foggy.py"

model = dict(views=dict(sup=dict(steps=dict(style=None))))
