_base_ = [
    "../_base_/detectors/fcos_r50-fpn.py",
    "../_base_/benchmarks/city2foggy.py",
    "../_base_/methods/cctf_fcos.py",
    "../_base_/runtime/detection_paper.py",
]
