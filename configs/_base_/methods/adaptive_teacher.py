# Cross-Domain Adaptive Teacher for Object Detection (Li et al., CVPR 2022).
_base_ = "mean_teacher.py"

model = dict(
    views=dict(sup_weak=dict(domain="source")),
    teacher_norm="target",
    objectives=dict(
        pseudo_label=dict(term_weights=dict(loss_rpn_bbox=0, loss_bbox=0)),
        adversarial=dict(type="mmda.AdversarialFeatureLoss", in_channels=dict(_use_="backbone_channels"), weight=0.1),
    ),
)
