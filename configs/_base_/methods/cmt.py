# Contrastive Mean Teacher (Cao et al., CVPR 2023), on Adaptive Teacher.
_base_ = "adaptive_teacher.py"

model = dict(objectives=dict(contrastive=dict(type="mmda.ObjectContrastiveLoss", weight=0.05, among_students=True)))
