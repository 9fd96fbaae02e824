# Nuclei of the 2018 Data Science Bowl, fluorescence to stained.
_base_ = "stained2fluorescence.py"

datasets = dict(
    source=dict(path="fluorescence/train.json"),
    target=dict(path="stained/images/train"),
    oracle=dict(path="stained/train.json"),
    test=dict(path="stained/test.json"),
)
