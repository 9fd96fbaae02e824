custom_imports = dict(imports=["mmda"])
default_scope = "mmda"
runner_type = "mmda.StagedRunner"
randomness = dict(seed=0)
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
log_level = "INFO"
log_processor = dict(by_epoch=False, window_size=50, mean_pattern=".*(loss|time|pseudo_boxes).*")
default_hooks = dict(
    runtime_info=dict(type="mmda.DeferredInfoHook"),
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="mmda.ResumeHook", by_epoch=False, interval=1000, max_keep_ckpts=2),
)
