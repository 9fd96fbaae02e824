# ALDI++ (Kay et al., Align and Distill, TMLR 2025): an averaged burn-in, masked target images and soft targets.
_base_ = "mean_teacher.py"

model = dict(
    views=dict(unsup_student=dict(steps=dict(strong=dict(erase=()), mask=dict(type="mmda.MaskBlocks")))),
    objectives=dict(pseudo_label=None, distillation=dict(type="mmda.DistillationLoss", weight=1.0)),
)
