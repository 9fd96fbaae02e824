_base_ = [
    "../_base_/regressors/r50.py",
    "../_base_/benchmarks/cells_s2t3.py",
    "../_base_/methods/dann.py",
    "../_base_/runtime/counting_paper.py",
]
