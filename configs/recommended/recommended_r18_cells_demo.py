_base_ = "recommended_r18_cells_s2t3.py"

data_root = "work_dirs/demo/data/cells"
image_scale = (160, 160)
epochs = dict(pretrain=10)
