# VOC 2007 and 2012 trainval to Clipart1k: 500 images to adapt on, 500 to test. Difficult boxes are not scored.
data_root = "data"
ap_rule = "voc"
voc = dict(_use_="labelled", path=["VOCdevkit/VOC2007", "VOCdevkit/VOC2012"])
art = dict(_use_="labelled", format="voc", path="clipart")
datasets = dict(
    source=dict(_use_="voc", options=dict(image_set="trainval", difficult="keep")),
    target=dict(_use_="unlabelled", path=dict(_use_="art.path"), options=dict(image_set="ImageSets/Main/train.txt")),
    oracle=dict(_use_="art", options=dict(image_set="train", difficult="keep", skip=["681633840"])),  # A wrong XML.
    test=dict(_use_="art", options=dict(image_set="test")),
)
data_help = """Get VOC from http://host.robots.ox.ac.uk/pascal/VOC/ and the art sets from
https://github.com/naoto0804/cross-domain-detection. Under the data root, each with JPEGImages, Annotations and
ImageSets/Main:  VOCdevkit/VOC2007  VOCdevkit/VOC2012  clipart  watercolor  comic"""
