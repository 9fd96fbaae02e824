_base_ = "source_only.py"

pair = dict(target=dict(_delete_=True, _use_="datasets.target"))
model = dict(
    views=dict(
        unsup_teacher=dict(domain="target"),
        unsup_student=dict(domain="target", steps=dict(strong=dict(_use_="strong"))),
    ),
    pseudo_threshold=0.8,
    objectives=dict(pseudo_label=dict(type="mmda.PseudoLabelLoss", weight=1.0)),
)
