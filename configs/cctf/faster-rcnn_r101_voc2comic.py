_base_ = [
    "../_base_/detectors/faster-rcnn_r101.py",
    "../_base_/benchmarks/voc2comic.py",
    "../_base_/methods/cctf.py",
    "../_base_/runtime/detection_paper.py",
]
