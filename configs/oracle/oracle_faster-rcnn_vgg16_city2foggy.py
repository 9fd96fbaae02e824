_base_ = [
    "../_base_/detectors/faster-rcnn_vgg16.py",
    "../_base_/benchmarks/city2foggy.py",
    "../_base_/methods/oracle.py",
    "../_base_/runtime/detection_paper.py",
]
