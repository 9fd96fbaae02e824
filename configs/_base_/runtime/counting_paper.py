# The settings of the authors' code. An epoch is one pass over the images.
_base_ = "counting.py"

batch_size = 32
num_workers = 4
epoch_steps = None
epochs = dict(pretrain=50, adapt=50)
dann_ramp_steps = 2000
optimizers = dict(
    pretrain=dict(type="Adam", lr=1e-3),
    encoder=dict(type="SGD", lr=1e-3, weight_decay=0.1),
    discriminator=dict(type="SGD", lr=1e-3, weight_decay=0.1),
    fine_tune=dict(type="Adam", lr=1e-3),
    dann=dict(type="Adam", lr=1e-4),
)
