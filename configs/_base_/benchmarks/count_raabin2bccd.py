# Blood cells under two microscopes. The counts are those of TXL-PBC's boxes, by Gan and Li.
data_root = "data/blood"
datasets = dict(
    source=dict(_use_="labelled", path="raabin/counts_train.csv"),
    target=dict(_use_="unlabelled", path="bccd/images/train"),
    labels=dict(_use_="labelled", path="bccd/counts_train.csv"),
    test=dict(_use_="labelled", path="bccd/counts_test.csv"),
)
data_help = """Get TXL-PBC from https://github.com/lugan113/TXL-PBC_Dataset and split it by image width: raabin is 575
pixels wide and bccd 640. Its train set is train; its val and test sets are test.
Each domain needs, under the data root:
  DOMAIN/images/{train,test}/*.jpg
  DOMAIN/counts_{train,test}.csv  (image,count)"""
