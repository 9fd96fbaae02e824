# Blood smears from two microscopes. Boxes are TXL-PBC's, by Gan and Li.
data_root = "data/blood"
ap_rule = "voc"
datasets = dict(
    source=dict(_use_="labelled", path="pbc/train.json"),
    target=dict(_use_="unlabelled", path="bccd/images/train"),
    oracle=dict(_use_="labelled", path="bccd/train.json"),
    test=dict(_use_="labelled", path="bccd/test.json"),
)
data_help = """Get TXL-PBC from https://github.com/lugan113/TXL-PBC_Dataset and split it by image width: pbc is 360 or
366 pixels wide and bccd 640. Its train set is train; its val and test sets are test.
Under the data root, for each domain:
  DOMAIN/images/{train,test}/*.jpg  DOMAIN/{train,test}.json (COCO)"""
