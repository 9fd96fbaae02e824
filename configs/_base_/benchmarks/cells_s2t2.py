# Generated cells: 20-50 blue nuclei to 20-50 red cells. Only the look shifts.
data_root = "data/cells"
datasets = dict(
    source=dict(_use_="labelled", path="S/counts_train.csv"),
    target=dict(_use_="unlabelled", path="T2/images/train"),
    labels=dict(_use_="labelled", path="T2/counts_train.csv"),
    test=dict(_use_="labelled", path="T2/counts_test.csv"),
)
data_help = """Generate the images with `python -m mmda cells --out DATA_ROOT`."""
