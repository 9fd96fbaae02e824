_base_ = [
    "../_base_/detectors/fcos_r18.py",
    "../_base_/benchmarks/pbc2bccd.py",
    "../_base_/methods/cctf_fcos.py",
    "../_base_/runtime/detection_laptop.py",
]
