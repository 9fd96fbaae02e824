# Urban trees from the air, by Ventura et al. (2024): coastal towns to desert ones.
data_root = "data/trees"
datasets = dict(
    source=dict(_use_="labelled", path="coast/counts_train.csv"),
    target=dict(_use_="unlabelled", path="desert/images/train"),
    labels=dict(_use_="labelled", path="desert/counts_train.csv"),
    test=dict(_use_="labelled", path="desert/counts_test.csv"),
)
data_help = """Get https://github.com/jonathanventura/urban-tree-detection-data and split its images by place.
Each domain needs, under the data root:
  DOMAIN/images/{train,test}/*.jpg
  DOMAIN/counts_{train,test}.csv  (image,count)  DOMAIN/points_{train,test}.csv  (image,x,y)"""
