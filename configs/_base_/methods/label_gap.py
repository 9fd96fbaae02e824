# Semi-supervised domain adaptation for holistic counting under label gap (Litrico et al., J. Imaging 2021, 7(10), 198).
model = dict(_use_="regressor")
stretch = dict()  # Each channel on its own.
adversarial = dict(
    type="mmda.AdversarialAdaptationHook",
    source=dict(_use_="ordered_loader", dataset=dict(_use_="datasets.source")),
    optimizer=dict(_use_="optimizers.discriminator"),
    loss="cross_entropy",
    variance_weight=0.01,
)
stopping = dict(type="mmda.AlignmentEarlyStoppingHook", monitors=("mmd", "ggo"), patience=10, warmup=1)
stages = dict(
    pretrain=dict(
        train_dataloader=dict(_use_="shuffled_loader", dataset=dict(_use_="datasets.source")),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="epochs.pretrain")),
        optim_wrapper=dict(optimizer=dict(_use_="optimizers.pretrain")),
        param_scheduler=[dict(type="CosineAnnealingLR", by_epoch=True)],
        method_hooks=dict(label_range=dict(type="mmda.LabelRangeHook")),
    ),
    adapt=dict(
        model=dict(frozen="head"),
        train_dataloader=dict(_use_="shuffled_loader", dataset=dict(_use_="datasets.target")),
        train_cfg=dict(by_epoch=True, max_epochs=dict(_use_="epochs.adapt")),
        optim_wrapper=dict(optimizer=dict(_use_="optimizers.encoder")),
        method_hooks=dict(adversarial=dict(_use_="adversarial"), stopping=dict(_use_="stopping")),
    ),
    fine_tune=dict(
        model=dict(frozen="backbone"),
        train_dataloader=dict(_use_="ordered_loader", dataset=dict(_use_="k_labelled")),
        train_cfg=dict(type="mmda.HeadTrainLoop", max_iters=100),
        optim_wrapper=dict(optimizer=dict(_use_="optimizers.fine_tune")),
        method_hooks=dict(label_range=dict(type="mmda.LabelRangeHook")),
        default_hooks=dict(checkpoint=None),
    ),
)
