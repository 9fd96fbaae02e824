# Leaves: Arabidopsis of CVPPP 2017 (A1, A2, A4) to that of MSU-PID. Plants 7-16 are the test set, as its makers set.
data_root = "data/leaves"
training_plants = dict(pattern="plant_[1-6]_*_rgb.*")
datasets = dict(
    source=dict(_use_="labelled", format="cvppp", path="CVPPP2017_LCC_training/training"),
    target=dict(_use_="unlabelled", path="Release/Dataset/Images/Arabidopsis", options=training_plants),
    labels=dict(_use_="labelled", format="msu_pid", path="Release/Dataset", options=dict(plants=tuple(range(1, 7)))),
    test=dict(_use_="datasets.labels", options=dict(plants=tuple(range(7, 17)))),
)
data_help = """Get CVPPP 2017 from https://www.plant-phenotyping.org/datasets-home and the Multi-Modality Plant Imagery
database (MSU-PID) from Michigan State University's Computer Vision Lab. Under the data root:
  CVPPP2017_LCC_training/training/A{1,2,4}/{A?.csv, plant*_rgb.png}
  Release/Dataset/{Images/Arabidopsis/*_rgb.png, Labels/Arabidopsis/*_label_rgb.png}"""
