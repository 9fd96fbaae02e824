_base_ = [
    "../_base_/detectors/faster-rcnn_vgg16.py",
    "../_base_/benchmarks/city2bdd.py",
    "../_base_/methods/cctf.py",
    "../_base_/runtime/detection_paper.py",
]
