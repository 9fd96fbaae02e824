# A few hundred steps, for two CPU cores. So few need Adam in every stage.
_base_ = "counting.py"

batch_size = 16
num_workers = 0
epoch_steps = 20
epochs = dict(pretrain=20, adapt=15)
dann_ramp_steps = 100
optimizers = dict(
    pretrain=dict(type="Adam", lr=5e-4, fused=True),
    encoder=dict(type="Adam", lr=2e-5, betas=(0.5, 0.999), fused=True),
    discriminator=dict(type="Adam", lr=2e-4, betas=(0.5, 0.999), fused=True),
    fine_tune=dict(type="Adam", lr=1e-3, fused=True),
    dann=dict(type="Adam", lr=1e-4, fused=True),
)
default_hooks = dict(checkpoint=dict(interval=5))
