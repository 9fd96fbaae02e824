"""Tiny datasets in the true layouts of the benchmarks."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

REPO = Path(__file__).parent.parent
CONFIGS = REPO / "configs"
# No thinner: in channels-last, torch's strided 1x1 convolution corrupts memory on fewer channels than a CPU vector has.
THIN = dict(base_channels=16, stem_channels=16)


def save_image(path, width=96, height=64, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.BICUBIC).save(path)
    return path


def cityscapes(root):
    for split, city in (("train", "aachen"), ("val", "lindau")):
        for index in range(3):
            stem = f"{split}/{city}/{city}_{index:06}_000019"
            save_image(root / f"leftImg8bit/{stem}_leftImg8bit.png", 128, 64, index)
            for beta in ("0.005", "0.01", "0.02"):
                save_image(root / f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{beta}.png", 128, 64, index + 9)
            ids = np.full((64, 128), 7, np.uint16)
            ids[10:40, 20:70] = 26000  # a car
            ids[5:50, 80:95] = 24001  # a person
            ids[50:60, 0:30] = 24  # a group of people
            ids[0:8, 100:120] = 29000  # a caravan, which is not scored
            mask = root / f"gtFine/{stem}_gtFine_instanceIds.png"
            mask.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(ids).save(mask)
    return root


def ucsd(root):
    for scene in ("vidf", "vidd"):
        (root / "gt" / scene).mkdir(parents=True)
        mask = np.zeros((64, 96), np.uint8)
        mask[20:] = 1
        savemat(root / f"gt/{scene}/{scene}1_33_roi_mainwalkway.mat", dict(roi=dict(mask=mask)))
        for clip in range(20):
            name = f"{scene}1_33_{clip:03}"
            for frame in (1, 2):
                save_image(root / f"video/{scene}/{name}.y/{name}_f{frame:03}.png", seed=clip)
            counts = np.empty(4, object)
            counts[:] = [np.array([1, 1]), np.array([2, 2]), np.array([clip, clip + 1]), np.array([9, 9])]
            directions = np.array(["r", "l", "t", "n"], object)
            savemat(
                root / f"gt/{scene}/{name}_count_2K_roi_mainwalkway.mat", dict(cgt=dict(dir=directions, count=counts))
            )
    return root


def leaves(root):
    def save_mask(path, colours):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array([colours], np.uint8)).save(path)

    for subset in ("A1", "A2", "A4"):
        folder = root / "CVPPP2017_LCC_training/training" / subset
        for plant in (1, 2):
            save_image(folder / f"plant{plant:03}_rgb.png", seed=plant)
            save_image(folder / f"plant{plant:03}_fg.png")
        (folder / f"{subset}.csv").write_text("plant001_rgb.png, 11\nplant002_rgb.png, 14\n")
    for plant in range(5):
        save_image(root / f"komatsuna/rgbd_plant/rgbd_plant/rgb_{plant:02}_000_00.png", seed=plant)
        colours = [(0, 0, 0), (0, 0, 255), (255, 255, 255), (0, 255, 0), (0, 255, 255)][: plant + 1]
        save_mask(root / f"komatsuna/rgbd_label/rgbd_label/label_{plant:02}_000_00.png", colours)
    for plant in (1, 2, 7, 10):
        for hour in (9, 10):
            save_image(root / f"Release/Dataset/Images/Arabidopsis/plant_{plant}_day_1_hour_{hour}_rgb.png", seed=plant)
        save_mask(
            root / f"Release/Dataset/Labels/Arabidopsis/plant_{plant}_day_1_hour_9_label_rgb.png", range(plant + 1)
        )
    return root


# The writers below take {file name: [(class, x1, y1, x2, y2), ...]} for images of 96 x 64.
def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def class_names(objects):
    return sorted({box[0] for boxes in objects.values() for box in boxes})


def coco(root, objects, name="labels.json", folder="images"):
    classes = class_names(objects)
    images, annotations = [], []
    for number, (file, boxes) in enumerate(objects.items()):
        save_image(root / folder / file, seed=number)
        images.append(dict(id=number, file_name=f"{folder}/{file}", width=96, height=64))
        for label, x1, y1, x2, y2 in boxes:
            annotations.append(dict(image_id=number, category_id=classes.index(label), bbox=[x1, y1, x2 - x1, y2 - y1]))
    categories = [dict(id=number, name=label) for number, label in enumerate(classes)]
    return write(root / name, json.dumps(dict(images=images, annotations=annotations, categories=categories)))


def yolo(root, objects):
    classes = class_names(objects)
    for file, boxes in objects.items():
        save_image(root / "images/train" / file)
        rows = [(classes.index(n), (a + c) / 192, (b + d) / 128, (c - a) / 96, (d - b) / 64) for n, a, b, c, d in boxes]
        if rows:
            write(root / "labels/train" / f"{Path(file).stem}.txt", "\n".join(" ".join(map(str, row)) for row in rows))
    return write(root / "data.yaml", f"train: images/train\nnames: [{', '.join(classes)}]\n")


def voc(root, objects, size=(96, 64), **image_sets):
    for file, boxes in objects.items():
        save_image(root / "JPEGImages" / file, *size)
        elements = [
            f"<object><name>{name}</name><bndbox><xmin>{x1 + (x1 != x2)}</xmin><ymin>{y1 + (y1 != y2)}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for name, x1, y1, x2, y2 in boxes
        ]
        header = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        write(root / "Annotations" / f"{Path(file).stem}.xml", f"<annotation>{header}{''.join(elements)}</annotation>")
    for name, stems in image_sets.items():
        write(root / f"ImageSets/Main/{name}.txt", "\n".join(stems))
    return root


def kitti(root, objects):
    for file, boxes in objects.items():
        save_image(root / "training/image_2" / file)
        rows = [
            f"{box[0]} 0.00 0 -1.5 {' '.join(map(str, box[1:]))} 1 1 1 0 0 9 0"
            for box in [*boxes, ("DontCare", 1, 1, 5, 5)]
        ]
        write(root / "training/label_2" / f"{Path(file).stem}.txt", "\n".join(rows))
    return root


def bdd(root, objects, split="train"):
    frames = []
    for file, boxes in objects.items():
        save_image(root / "images/100k" / split / file)
        labels = [dict(category=n, box2d=dict(x1=a, y1=b, x2=c - (a != c), y2=d - (b != d))) for n, a, b, c, d in boxes]
        time = "night" if file.startswith("night") else "daytime"
        frames.append(dict(name=file, attributes=dict(timeofday=time), **(dict(labels=labels) if labels else {})))
    return write(root / f"labels/det_20/det_{split}.json", json.dumps(frames))


def real_pairs(root):
    nuclei = ("nuclei/stained", "nuclei/fluorescence", "nuclei/simulated")
    for domain in ("blood/pbc", "blood/bccd", "blood/raabin", "trees/coast", "trees/desert", *nuclei):
        for split in ("train", "test"):
            objects = {f"{i}.jpg": [("cell", 4, 8, 40, 50)] for i in range(6)}
            coco(root / domain, objects, f"{split}.json", f"images/{split}")
            write(root / domain / f"counts_{split}.csv", "".join(f"images/{split}/{i}.jpg,{i}\n" for i in range(6)))
