_base_ = [
    "../_base_/regressors/r18.py",
    "../_base_/benchmarks/count_simulated2fluorescence.py",
    "../_base_/methods/density.py",
    "../_base_/runtime/counting_laptop.py",
]
