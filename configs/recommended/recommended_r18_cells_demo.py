_base_ = "recommended_r18_cells_s2t3.py"

data_root = "work_dirs/demo/data/cells"
tuning_steps = 20
stage_epochs = dict(generated=15, pretrain=3, cross_validate=1, fine_tune=5)
