_base_ = [
    "../_base_/regressors/r50.py",
    "../_base_/benchmarks/cvppp2komatsuna.py",
    "../_base_/methods/count_source_only.py",
    "../_base_/runtime/counting_paper.py",
]
