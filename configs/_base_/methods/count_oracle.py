# The ceiling: trained on all of the target's training labels.
_base_ = "count_source_only.py"

stages = dict(pretrain=dict(train_dataloader=dict(dataset=dict(_use_="datasets.labels"))))
