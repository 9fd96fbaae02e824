# Consistent and Contrastive Teacher with Fourier Transform (Electronics 2024, 13(16), 3292).
_base_ = "mean_teacher.py"

burn_in_target = dict(_delete_=True, _use_="datasets.target")  # For its style.
model = dict(
    views=dict(sup=dict(steps=dict(style=dict(type="mmda.FourierMix", beta=0.01)))),
    detector=dict(roi_head=dict(bbox_head=dict(type="mmda.ConsistentBBoxHead"))),
    # Scores that estimate IoU start lower than softmax scores, and rise under Eq. 7, for false boxes too.
    pseudo_threshold=(0.5, 0.8),
    objectives=dict(contrastive=dict(type="mmda.ObjectContrastiveLoss", weight=0.001, temperature=0.07)),
)
