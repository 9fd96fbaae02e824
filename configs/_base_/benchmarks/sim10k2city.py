# Sim10k to Cityscapes, cars only. Tested on Cityscapes val, whose boxes are the extents of visible pixels.
data_root = "data"
ap_rule = "coco"
cars = dict(_use_="labelled", classes=["car"], class_map={"*": None})
sim10k = dict(image_set="trainval10k", difficult="keep")
datasets = dict(
    source=dict(_use_="cars", format="voc", path="sim10k/VOC2012", options=dict(_use_="sim10k")),
    target=dict(_use_="unlabelled", path="cityscapes/leftImg8bit/train"),
    oracle=dict(_use_="cars", format="cityscapes", path="cityscapes/leftImg8bit/train"),
    test=dict(_use_="datasets.oracle", path="cityscapes/leftImg8bit/val"),
)
data_help = """Get Sim10k from https://fcav.engin.umich.edu/projects/driving-in-the-matrix, KITTI's object data from
https://www.cvlibs.net/datasets/kitti and Cityscapes from https://www.cityscapes-dataset.com. Under the data root:
  sim10k/VOC2012/{JPEGImages,Annotations,ImageSets} or kitti/training/{image_2,label_2}
  cityscapes/{leftImg8bit,gtFine}"""
