_base_ = [
    "../_base_/detectors/faster-rcnn_r50-fpn.py",
    "../_base_/benchmarks/city2foggy-all.py",
    "../_base_/methods/aldi.py",
    "../_base_/runtime/detection_paper.py",
]

# The published lengths and rate, which are for 24 images of each domain: three GPUs. The burn-in is averaged too.
image_scale = (2048, 1024)
train_cfg = dict(max_iters=15_000)
optim_wrapper = dict(optimizer=dict(lr=0.06))
auto_scale_lr = dict(base_batch_size=24)
stages = dict(burn_in=dict(ema_decay=0.9996, train_cfg=dict(max_iters=10_000)))
