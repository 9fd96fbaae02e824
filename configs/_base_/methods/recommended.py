# The default of `detect`: a mean teacher that needs no tuning. docs/detection.md shows what each part adds.
_base_ = "mean_teacher.py"

burn_in_target = dict(_delete_=True, _use_="datasets.target")  # For its colours.
zoom = (0.55, 1.6)
strong = dict(erase=())
model = dict(
    views=dict(
        sup=dict(zoom=dict(_use_="zoom"), steps=dict(style=dict(type="mmda.TargetPalette"))),
        unsup_student=dict(zoom=dict(_use_="zoom")),
    ),
    pseudo_threshold=dict(_delete_=True, type="mmda.AdaptiveThreshold"),
)
selection = dict(
    _delete_=True,
    type="mmda.TeacherSelectionHook",
    images=dict(_use_="datasets.target", pipeline=dict(_use_="predict_pipeline")),
    checks=dict(_use_="teacher_checks"),
)
