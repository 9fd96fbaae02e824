_base_ = [
    "../_base_/detectors/faster-rcnn_vgg16.py",
    "../_base_/benchmarks/city2foggy-all.py",
    "../_base_/methods/cctf.py",
    "../_base_/runtime/detection_paper.py",
]
