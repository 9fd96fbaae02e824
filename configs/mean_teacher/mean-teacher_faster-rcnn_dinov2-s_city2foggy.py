_base_ = [
    "../_base_/detectors/faster-rcnn_dinov2-s.py",
    "../_base_/benchmarks/city2foggy.py",
    "../_base_/methods/mean_teacher.py",
    "../_base_/runtime/detection_transformer.py",
]
