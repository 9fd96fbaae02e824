# Without the source: the student learns the boxes of datasets.model_labelled, from a strong view at other scales.
_base_ = "source_only.py"

pair = dict(source=None, target=dict(_delete_=True, _use_="datasets.model_labelled"))
zoom = (0.55, 1.6)
strong = dict(erase=())
model = dict(
    views=dict(
        sup=None, model_labelled=dict(domain="target", zoom=dict(_use_="zoom"), steps=dict(strong=dict(_use_="strong")))
    ),
    objectives=dict(model_labelled=dict(type="mmda.SupervisedLoss", views=["model_labelled"])),
)
