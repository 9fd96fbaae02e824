"""Faster R-CNN on padded tensors: mmdet's weights and results, without its loops over images."""
