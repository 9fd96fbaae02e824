# Table 5 of the counting paper: stop by GGO alone.
_base_ = "../r50_cells_s2t3.py"

stopping = dict(monitors=["ggo"])
