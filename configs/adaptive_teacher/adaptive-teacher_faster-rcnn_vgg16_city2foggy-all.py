_base_ = [
    "../_base_/detectors/faster-rcnn_vgg16.py",
    "../_base_/benchmarks/city2foggy-all.py",
    "../_base_/methods/adaptive_teacher.py",
    "../_base_/runtime/detection_paper.py",
]

# The published lengths and rate, which are for 16 images of each domain.
train_cfg = dict(max_iters=80_000)
optim_wrapper = dict(optimizer=dict(lr=0.04))
stages = dict(burn_in=dict(train_cfg=dict(max_iters=20_000)))
