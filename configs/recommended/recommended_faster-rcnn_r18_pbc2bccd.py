_base_ = [
    "../_base_/detectors/faster-rcnn_r18.py",
    "../_base_/benchmarks/pbc2bccd.py",
    "../_base_/methods/recommended.py",
    "../_base_/runtime/detection_laptop.py",
]
