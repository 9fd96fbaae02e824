# Cityscapes to BDD100k by day, on the seven classes other than train. Tested on the daytime part of BDD100k val.
data_root = "data"
ap_rule = "coco"
seven = dict(_use_="labelled", class_map={"pedestrian": "person", "train": None, "*": None})
day = dict(timeofday="daytime")
datasets = dict(
    source=dict(_use_="seven", format="cityscapes", path="cityscapes/leftImg8bit/train"),
    target=dict(_use_="unlabelled", format="bdd100k", path=dict(_use_="datasets.oracle.path"), options=day),
    oracle=dict(_use_="seven", format="bdd100k", path="bdd100k/labels/det_20/det_train.json", options=day),
    test=dict(_use_="datasets.oracle", path="bdd100k/labels/det_20/det_val.json"),
)
data_help = """Get Cityscapes from https://www.cityscapes-dataset.com, and BDD100k's 100K images and Detection 2020
labels from https://bdd-data.berkeley.edu. Under the data root:
  cityscapes/{leftImg8bit,gtFine}  bdd100k/{images/100k,labels/det_20}"""
