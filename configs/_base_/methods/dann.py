# DANN (Ganin et al., 2016), from the source model. As published it ends with `adapt`, whose scores are reported too;
# the last stage gives it the same k labels as the other methods.
_base_ = "label_gap.py"

stages = dict(
    adapt=dict(
        model=dict(type="mmda.DANNRegressor", frozen=None, ramp_steps=dict(_use_="dann_ramp_steps")),
        train_dataloader=dict(
            dataset=dict(
                _delete_=True,
                type="mmda.DomainPair",
                source=dict(_use_="datasets.source"),
                target=dict(_use_="datasets.target"),
                fixed=dict(prepare=dict(_use_="prepare")),
                random=dict(augment=dict(_use_="augment"), pack=dict(_use_="pack")),
            )
        ),
        shuffled_loader=dict(dataset=None),
        optim_wrapper=dict(optimizer=dict(_use_="optimizers.dann")),
        param_scheduler=[dict(type="CosineAnnealingLR", by_epoch=True)],
        method_hooks=dict(adversarial=None, stopping=None),
    )
)
