# The control for the adversarial stage: the source model, fine-tuned on the k labels.
_base_ = "label_gap.py"

stages = dict(adapt=None)
