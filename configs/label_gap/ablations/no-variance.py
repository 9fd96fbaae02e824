# Table 5 of the counting paper: no variance regulariser.
_base_ = "../r50_cells_s2t3.py"

adversarial = dict(variance_weight=0)
