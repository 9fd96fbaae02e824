# The default of `detect`: the recommended mean teacher, with bounds on its pseudo-labels.
_base_ = "recommended.py"

model = dict(pseudo_threshold=dict(type="mmda.BoundedThreshold", limits=(0.7, 0.9)), uncertain_above=0.3)
selection = dict(size=24, start_share=0.5)
