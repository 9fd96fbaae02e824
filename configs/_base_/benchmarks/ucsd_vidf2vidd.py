# UCSD pedestrians, inside each scene's region of interest. Clips 15-19 of vidd are the test set.
data_root = "data/ucsd"
vidd = dict(scene="vidd", clips=tuple(range(15)))
datasets = dict(
    source=dict(_use_="labelled", format="ucsd", path=".", options=dict(scene="vidf")),
    target=dict(_use_="unlabelled", format="ucsd", path=".", options=dict(_use_="vidd")),
    labels=dict(_use_="labelled", format="ucsd", path=".", options=dict(_use_="vidd")),
    test=dict(_use_="datasets.labels", options=dict(clips=tuple(range(15, 20)))),
)
data_help = """From http://visal.cs.cityu.edu.hk/downloads/, unpack the UCSD pedestrian frames and ucsdpeds_gt.zip
anywhere under the data root. For SCENE in vidf and vidd, and CLIP from 000 to 019:
  SCENE1_33_CLIP.y/SCENE1_33_CLIP_fNNN.png, SCENE1_33_CLIP_count_*roi*.mat and SCENE1_33_roi*.mat"""
