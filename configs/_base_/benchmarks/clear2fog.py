# Generated shapes, in clear air and in fog.
data_root = "work_dirs/demo/data/fog"
ap_rule = "voc"
datasets = dict(
    source=dict(_use_="labelled", path="clear/train.json"),
    target=dict(_use_="unlabelled", path="foggy/train"),
    oracle=dict(_use_="labelled", path="foggy/train.json"),
    test=dict(_use_="labelled", path="foggy/test.json"),
)
data_help = "`python -m mmda demo` generates these images."
