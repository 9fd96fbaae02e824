# The ceiling: the baseline, trained on the target's own labels.
_base_ = "source_only.py"

pair = dict(source=dict(_use_="datasets.oracle"))
