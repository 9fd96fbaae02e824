# Cityscapes to the densest fog (0.02). Tested on the 500 val scenes. Boxes are the extents of visible pixels.
data_root = "data/cityscapes"
ap_rule = "coco"
fog = dict(pattern="*_beta_0.02.png")
datasets = dict(
    source=dict(_use_="labelled", format="cityscapes", path="leftImg8bit/train"),
    target=dict(_use_="unlabelled", path="leftImg8bit_foggy/train", options=dict(_use_="fog")),
    oracle=dict(_use_="labelled", format="cityscapes", path="leftImg8bit_foggy/train", options=dict(_use_="fog")),
    test=dict(_use_="datasets.oracle", path="leftImg8bit_foggy/val"),
)
data_help = """From https://www.cityscapes-dataset.com/downloads/ (free registration), unpack gtFine_trainvaltest.zip,
leftImg8bit_trainvaltest.zip and leftImg8bit_trainvaltest_foggy.zip into the data root:
  gtFine/{train,val}/CITY/*_gtFine_instanceIds.png
  leftImg8bit/train/CITY/*_leftImg8bit.png
  leftImg8bit_foggy/{train,val}/CITY/*_leftImg8bit_foggy_beta_*.png"""
