# Leaves: Arabidopsis (CVPPP 2017 A1, A2, A4) to Komatsuna. Plants 2 and 3 are the test set.
data_root = "data/leaves"
datasets = dict(
    source=dict(_use_="labelled", format="cvppp", path="CVPPP2017_LCC_training/training"),
    target=dict(_use_="unlabelled", path="komatsuna/rgbd_plant", options=dict(pattern="rgb_0[014]_*")),
    labels=dict(_use_="labelled", format="komatsuna", path="komatsuna", options=dict(plants=(0, 1, 4))),
    test=dict(_use_="datasets.labels", options=dict(plants=(2, 3))),
)
data_help = """Get CVPPP 2017 from https://www.plant-phenotyping.org/datasets-home and the RGB-D set of Komatsuna from
https://limu.ait.kyushu-u.ac.jp/~agri/komatsuna/. Under the data root:
  CVPPP2017_LCC_training/training/A{1,2,4}/{A?.csv, plant*_rgb.png}
  komatsuna/{rgbd_plant/rgb_*.png, rgbd_label/label_*.png}"""
