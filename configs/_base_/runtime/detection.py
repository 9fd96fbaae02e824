# Joins the entries that a benchmark, a detector, a method and a schedule each define.
_base_ = "common.py"

classes = None  # Those of datasets.source, unless a config names them.
labelled = dict(type="mmda.BoxedImages", data_root=dict(_use_="data_root"), classes=dict(_use_="classes"))
unlabelled = dict(type="mmda.UnlabelledImages", data_root=dict(_use_="data_root"))

resize = dict(type="Resize", scale=dict(_use_="image_scale"), keep_ratio=True)
train_dataloader = dict(
    batch_size=dict(_use_="batch_size"),
    num_workers=dict(_use_="num_workers"),
    sampler=dict(type="mmda.StreamSampler"),
    dataset=dict(
        _use_="pair",
        type="mmda.DomainPair",
        fixed=dict(load=dict(type="mmda.LoadImage"), boxes=dict(type="LoadAnnotations"), resize=dict(_use_="resize")),
        random=dict(
            flip=dict(type="RandomFlip", prob=0.5),
            pack=dict(type="PackDetInputs", meta_keys=("img_path", "ori_shape", "img_shape", "homography_matrix")),
        ),
        cache_dir=dict(_use_="work_dir"),
    ),
)
predict_pipeline = [dict(type="mmda.LoadImage"), dict(_use_="resize"), dict(type="PackDetInputs")]
test_dataloader = dict(
    batch_size=dict(_use_="batch_size"),
    num_workers=dict(_use_="num_workers"),
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        _use_="datasets.test",
        test_mode=True,
        pipeline=[
            dict(type="mmda.LoadImage"),
            dict(_use_="resize"),
            dict(type="LoadAnnotations"),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_evaluator = dict(type="mmda.AP50Metric", rule=dict(_use_="ap_rule"))
test_cfg = dict(type="TestLoop")
visualizer = dict(type="DetLocalVisualizer")

teacher_checks = 10  # For a method that chooses among its teachers.
method_hooks = dict(
    teacher=dict(type="mmda.TeacherEMAHook", decay=dict(_use_="ema_decay")),
    compile=dict(type="mmda.CompileHook"),
    selection=dict(_use_="selection"),
)
stages = dict(
    burn_in=dict(
        # The teacher's settings are pinned, so that methods which differ only in them can share this stage.
        model=dict(
            objectives=None,
            views=dict(unsup_teacher=None, unsup_student=None),
            pseudo_threshold=1,
            teacher_norm="student",
            label_noise=0,
        ),
        pair=dict(target=dict(_use_="burn_in_target")),
        selection=None,
    ),
    adapt=dict(),
)
smoke_settings = dict(
    batch_size=2, micro_batches=1, image_scale=(256, 128), labelled=dict(limit=4), unlabelled=dict(limit=4)
)
