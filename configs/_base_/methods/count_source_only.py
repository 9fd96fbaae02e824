_base_ = "label_gap.py"

stages = dict(adapt=None, fine_tune=None)
