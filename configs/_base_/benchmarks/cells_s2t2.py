# Generated cells: 20-50 blue nuclei to 20-50 red cells. Only the look shifts.
_base_ = "cells_s2t3.py"

datasets = dict(
    target=dict(path="T2/images/train"), labels=dict(path="T2/counts_train.csv"), test=dict(path="T2/counts_test.csv")
)
