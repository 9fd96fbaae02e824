# VOC to Comic2k: 1000 images to adapt on, 1000 to test. All 20 classes are trained, and its six are scored.
_base_ = "voc2clipart.py"

art = dict(path="comic")
