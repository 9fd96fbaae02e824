# Fluorescent nuclei to stained ones, both from the 2018 Data Science Bowl.
_base_ = "count_simulated2fluorescence.py"

datasets = dict(
    source=dict(path="fluorescence/counts_train.csv"),
    target=dict(path="stained/images/train"),
    labels=dict(path="stained/counts_train.csv"),
    test=dict(path="stained/counts_test.csv"),
)
