# Cityscapes to all three fog levels. Tested on the 500 val scenes at each level.
_base_ = "city2foggy.py"

fog = dict(pattern="*")
