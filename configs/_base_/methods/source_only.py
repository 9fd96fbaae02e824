# The baseline: no target images, but the augmentation, EMA and schedule of the methods that it is compared with.
strong = dict(type="mmda.StrongAugment")
pair = dict(source=dict(_use_="datasets.source"), target=None)
burn_in_target = None
selection = None
model = dict(
    type="mmda.DomainAdaptiveDetector",
    detector=dict(_use_="detector"),
    pretrained=dict(_use_="pretrained"),
    views=dict(sup=dict(domain="source", steps=dict(style=dict(), strong=dict(_use_="strong")))),
)
