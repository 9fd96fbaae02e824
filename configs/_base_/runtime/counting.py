# The loaders that the stages of a counting method choose from.
_base_ = "common.py"

k = 50  # The whole budget of target labels. None takes all of datasets.labels.
label_draw = dict(_use_="randomness.seed")
labelled = dict(type="mmda.CountedImages", data_root=dict(_use_="data_root"))
unlabelled = dict(type="mmda.UnlabelledImages", data_root=dict(_use_="data_root"))
k_labelled = dict(_use_="datasets.labels", k=dict(_use_="k"), draw=dict(_use_="label_draw"))

prepare = dict(
    type="mmda.Steps",
    load=dict(type="mmda.LoadImage"),
    roi=dict(type="mmda.MaskRoi"),
    resize=dict(type="Resize", scale=dict(_use_="image_scale"), backend="pillow", interpolation="bicubic"),
    stretch=dict(_use_="stretch", type="mmda.StretchContrast"),
)
augment = dict(type="mmda.Steps", turn=dict(type="mmda.RandomTurn"))
pack = dict(type="mmda.PackCount")

# A method that prepares images in another way has its own `test_pipeline`.
predict_pipeline = dict(_use_="test_pipeline", _default_=[dict(_use_="prepare"), dict(_use_="pack")])

shuffled_loader = dict(
    batch_size=dict(_use_="batch_size"),
    num_workers=dict(_use_="num_workers"),
    sampler=dict(type="mmda.EpochSampler", batch_size=dict(_use_="batch_size"), steps=dict(_use_="epoch_steps")),
    dataset=dict(pipeline=[dict(_use_="prepare"), dict(_use_="augment"), dict(_use_="pack")]),
)
few_loader = dict(_use_="shuffled_loader", batch_size=8, sampler=dict(batch_size=8, steps=20))  # For the k images.
tuning_steps = (20, 50)  # Of an epoch on all of them: k, within this range.
ordered_loader = dict(
    batch_size=dict(_use_="batch_size"),
    num_workers=dict(_use_="num_workers"),
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(pipeline=dict(_use_="predict_pipeline")),
)
test_dataloader = dict(
    _use_="ordered_loader", dataset=dict(_use_="datasets.test", test_mode=True, exclude=dict(_use_="k_labelled"))
)
test_evaluator = dict(type="mmda.CountMetric")
test_cfg = dict(type="TestLoop")

log_processor = dict(mean_pattern=".*(loss|time|mmd|ggo|discriminator).*")
default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1))
smoke_settings = dict(
    num_workers=0,
    batch_size=2,
    micro_batches=1,
    epoch_steps=2,
    tuning_steps=2,
    few_loader=dict(batch_size=2, sampler=dict(batch_size=2, steps=2)),
    image_scale=(64, 64),
    crop_side=64,
    labelled=dict(limit=4),
    unlabelled=dict(limit=4),
)
