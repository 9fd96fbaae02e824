_base_ = [
    "../_base_/regressors/r18.py",
    "../_base_/benchmarks/cells_s2t3.py",
    "../_base_/methods/density.py",
    "../_base_/runtime/counting_laptop.py",
]
