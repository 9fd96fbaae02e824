# Generated cells: 20-50 blue nuclei to 35-90 small red cells. Both the look and the label range shift.
data_root = "data/cells"
datasets = dict(
    source=dict(_use_="labelled", path="S/counts_train.csv"),
    target=dict(_use_="unlabelled", path="T3/images/train"),
    labels=dict(_use_="labelled", path="T3/counts_train.csv"),
    test=dict(_use_="labelled", path="T3/counts_test.csv"),
)
data_help = """Generate the images with `python -m mmda cells --out DATA_ROOT`."""
