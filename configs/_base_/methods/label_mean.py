# The control that ignores the images: the mean of the k labels.
model = dict(type="mmda.LabelMean")
stretch = dict()
stages = dict(
    mean=dict(
        train_dataloader=dict(_use_="ordered_loader", dataset=dict(_use_="k_labelled")),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0)),
        method_hooks=dict(label_range=dict(type="mmda.LabelRangeHook")),
        default_hooks=dict(checkpoint=None),
    )
)
