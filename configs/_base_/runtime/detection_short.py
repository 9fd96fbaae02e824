# Half the laptop schedule on smaller images, so that two CPU cores can afford a table of all methods.
_base_ = "detection_laptop.py"

schedule_scale = (256, 256)  # The detector's image_scale, unless a config sets that.
ema_decay = 0.98
teacher_checks = 4
train_cfg = dict(max_iters=200)
stages = dict(burn_in=dict(train_cfg=dict(max_iters=200)))
