# KITTI's 7481 training images to Cityscapes, cars only. Vans are not cars.
_base_ = "sim10k2city.py"

datasets = dict(source=dict(format="kitti", path="kitti/training", options=None))
