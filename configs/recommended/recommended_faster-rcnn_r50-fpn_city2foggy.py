_base_ = [
    "../_base_/detectors/faster-rcnn_r50-fpn.py",
    "../_base_/benchmarks/city2foggy.py",
    "../_base_/methods/recommended.py",
    "../_base_/runtime/detection_paper.py",
]
