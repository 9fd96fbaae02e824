_base_ = [
    "../_base_/regressors/r50.py",
    "../_base_/benchmarks/cvppp2msu.py",
    "../_base_/methods/label_gap.py",
    "../_base_/runtime/counting_paper.py",
]
