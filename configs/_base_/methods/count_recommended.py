# The recipe.py in a counter's work directory of format version 1 names the local sum by this file.
_base_ = "local_sum.py"
