_base_ = [
    "../_base_/regressors/r50.py",
    "../_base_/benchmarks/ucsd_vidf2vidd.py",
    "../_base_/methods/count_oracle.py",
    "../_base_/runtime/counting_paper.py",
]
