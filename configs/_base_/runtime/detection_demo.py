_base_ = "detection_laptop.py"

schedule_scale = (128, 128)
train_cfg = dict(max_iters=150)
stages = dict(burn_in=dict(train_cfg=dict(max_iters=200)))
