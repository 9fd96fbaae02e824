_base_ = [
    "../_base_/detectors/deformable-detr_r50.py",
    "../_base_/benchmarks/city2foggy.py",
    "../_base_/methods/mean_teacher.py",
    "../_base_/runtime/detection_transformer.py",
]

# These scores are lower than a softmax head's, so a fixed 0.8 would pass almost nothing.
model = dict(pseudo_threshold=dict(_delete_=True, type="mmda.AdaptiveThreshold", limits=(0.2, 0.9)))
