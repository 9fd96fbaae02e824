"""What labelling tools write, as it unpacks. Each export has one image of 96 x 64, with the same two objects."""

import json
import math
import unicodedata

import miniatures
import numpy as np
import openpyxl
import pytest
from miniatures import save_image, write
from PIL import ExifTags, Image
from pycocotools import mask

from mmda.cli.main import main
from mmda.data import formats
from mmda.data.summary import summarise
from mmda.errors import InputError
from mmda.registry import DATASETS

BOXES = [("cat", 12, 8, 36, 24), ("dog", 48, 32, 72, 56)]
YOLO = "0 0.25 0.25 0.25 0.25{0}\n1 0.625 0.6875 0.25 0.375{1}\n"
PLAIN, NAMES = YOLO.format("", ""), "cat\ndog\n"
CATEGORIES = [dict(id=1, name="cat"), dict(id=2, name="dog")]


def coco(file_name="a.jpg", shapes=None, **changes):
    shapes = shapes or [dict(bbox=[x, y, a - x, b - y]) for _, x, y, a, b in BOXES]
    boxes = [dict(shape, image_id=0, category_id=number) for number, shape in enumerate(shapes, start=1)]
    return dict(dict(images=[dict(id=0, file_name=file_name)], categories=CATEGORIES, annotations=boxes), **changes)


def voc(name="a.jpg"):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    parts = [f"<name>{n}</name><bndbox>{corners.format(x + 1, y + 1, a, b)}</bndbox>" for n, x, y, a, b in BOXES]
    return f"<annotation><filename>{name}</filename><object>{'</object><object>'.join(parts)}</object></annotation>"


def rows(header, row, name="a.jpg"):
    values = (
        dict(i=name, n=n, x=x, y=y, a=a, b=b, w=a - x, h=b - y, cx=(x + a) / 2, cy=(y + b) / 2)
        for n, x, y, a, b in BOXES
    )
    return "\n".join([header, *(row.format(**value) for value in values)])


def run_lengths(x1, y1, x2, y2):
    pixels = np.zeros((64, 96), np.uint8, order="F")
    pixels[y1:y2, x1:x2] = 1
    return dict(size=[64, 96], counts=mask.encode(pixels)["counts"].decode())


STUDIO = [
    dict(x=12.5, y=12.5, width=25, height=25, rectanglelabels=["cat"]),
    dict(x=75, y=50, width=25, height=37.5, rotation=90, rectanglelabels=["dog"]),
]
STUDIO = [dict(region, original_width=96, original_height=64) for region in STUDIO]
# For each export: its image, then its other files. The folder itself is read, unless one of them is under "".
EXPORTS = {
    "label studio yolo": (
        "images/a.jpg",
        {"labels/a.txt": PLAIN, "classes.txt": NAMES, "notes.json": dict(categories=[])},
    ),
    "labelimg yolo": ("a.jpg", {"a.txt": PLAIN, "classes.txt": NAMES}),
    "yolo splits with no yaml": (
        "train/images/a.jpg",
        {"train/labels/a.txt": PLAIN, "classes.txt": NAMES, "valid/labels/b.txt": PLAIN},
    ),
    "darknet": (
        "obj_train_data/a.jpg",
        {
            "obj_train_data/a.txt": YOLO.format(" 7", " 12"),
            "obj.names": NAMES,
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names",
            "train.txt": "data/obj_train_data/a.jpg",
        },
    ),
    "yolo with a stale path": (
        "train/images/a.jpg",
        {"train/labels/a.txt": PLAIN, "data.yaml": "train: C:\\Set-2\\train\\images\nnames: [cat, dog]"},
    ),
    "yolo pose": (
        "a.jpg",
        {
            "a.txt": YOLO.format(" .1 .1 .9 .9", " .1 .1 .9 .9"),
            "data.yaml": "train: .\nkpt_shape: [2, 2]\nnames: [cat, dog]",
        },
    ),
    "yolo tracks": ("a.jpg", {"a.txt": YOLO.format(" 1.0 1", " 1.0 2"), "pets.yaml": "train: .\nnames: [cat, dog]"}),
    "yolo with upload names": ("images/A.JPG", {"labels/0a1b2c3d-a.txt": PLAIN, "classes.txt": NAMES}),
    "voc renamed": ("images/1.jpg", {"labels/1.xml": voc("2.jpg")}),
    "cvat kitti": (
        "default/image_2/a.jpg",
        {"label_colors.txt": "0 0 0 cat", "default/label_2/a.txt": rows("", "{n} 0 0 0 {x} {y} {a} {b} 0 0 0 0 0 0 0")},
    ),
    "cvat masks as coco": (
        "a.jpg",
        {
            "c.json": coco(
                shapes=[
                    dict(segmentation=run_lengths(*box[1:]), iscrowd=1, attributes=dict(occluded=False))
                    for box in BOXES
                ]
            )
        },
    ),
    "imagej boxes": (
        "a.jpg",
        {"t.csv": rows("Label,Area,BX,BY,Width,Height,Slice,Class", "{i}:c:1/2 - a,9,{x},{y},{w},{h},1,{n}")},
    ),
    "yolo pose with no yaml": (
        "a.jpg",
        {"a.txt": YOLO.format(" .1 .1 2 .9 .9 0", " .1 .1 1 .9 .9 2"), "classes.txt": NAMES},
    ),
    "roboflow coco": (
        "train/a.jpg",
        {
            "train/_annotations.coco.json": coco(
                categories=[dict(id=0, name="pets"), *(dict(c, supercategory="pets") for c in CATEGORIES)]
            ),
            "valid/_annotations.coco.json": coco("other.jpg"),
        },
    ),
    "label studio coco": ("images/a b.jpg", {"result.json": coco("..\\..\\media\\upload\\7\\5e01c7aa-a%20b.jpg")}),
    "coco outlines": (
        "a.jpg",
        {
            "c.json": coco(
                shapes=[
                    dict(segmentation=[[12, 9, 20, 8, 20, 9], [36, 24, 30, 20, 30, 22]]),
                    dict(bbox=[], segmentation=run_lengths(48, 32, 72, 56)),
                ]
            )
        },
    ),
    "coco with other keys": (
        "a.jpg",
        {
            "c.json": dict(
                images=[dict(id=0, filename="a.jpg")], categories=CATEGORIES, annotation=coco()["annotations"]
            )
        },
    ),
    "coco results": ("a.jpg", {"truth.json": coco(annotations=[]), "": coco()["annotations"]}),
    "nested voc": ("VOCdevkit/VOC2007/JPEGImages/x/a.jpg", {"VOCdevkit/VOC2007/Annotations/x/a.xml": voc("old.jpg")}),
    "voc apart": ("photos/day 1/a.jpg", {"annotations/xmls/a.xml": voc("a")}),
    "voc splits": ("train/a.jpg", {"train/a.xml": voc(), "test/b.xml": voc("b.jpg")}),
    "kitti": ("images/a.jpg", {"labels/a.txt": rows("", "{n} 0 0 0 {x} {y} {a} {b} 0 0 0 0 0 0 0")}),
    "labelme": (
        "a.jpg",
        {
            "a.json": dict(
                imagePath="..\\old.jpg",
                shapes=[
                    dict(label="cat", shape_type="rectangle", points=[[36, 24], [12, 8]], group_id=1),
                    dict(label="nose", shape_type="point", points=[[20, 20]], group_id=1),
                    dict(label="dog", shape_type="circle", points=[[60, 44], [60, 56]]),
                ],
            )
        },
    ),
    "cvat": (
        "images/a.jpg",
        {
            "annotations.xml": '<annotations><image name="a.jpg" width="96" height="64"><tag label="x"/>'
            '<box label="cat" xtl="16" ytl="4" xbr="32" ybr="28" rotation="90"/>'
            '<ellipse label="dog" cx="60" cy="44" rx="12" ry="12" rotation="30"/></image></annotations>'
        },
    ),
    "cvat video": (
        "images/frame_000003.PNG",
        {
            "annotations.xml": "<annotations>"
            + rows(
                "",
                '<track label="{n}"><box frame="3" xtl="{x}" ytl="{y}" xbr="{a}" ybr="{b}"/>'
                '<box frame="4" outside="1"/></track>',
            )
            + "</annotations>"
        },
    ),
    "label studio json": (
        "a.jpg",
        {
            "p.json": [
                dict(
                    data=dict(image="/data/upload/1/0a1b2c3d-a.jpg"),
                    annotations=[dict(result=[dict(value=r) for r in STUDIO])],
                )
            ]
        },
    ),
    "label studio json-min": (
        "pets/a.jpg",
        {"p.json": [dict(image="/data/local-files/?d=pets/a.jpg", annotation_id=1, label=STUDIO)]},
    ),
    "create ml": (
        "a.jpg",
        {
            "a.json": [
                dict(
                    image="a.jpg",
                    annotations=[
                        dict(label=n, coordinates=dict(x=(x + a) / 2, y=(y + b) / 2, width=a - x, height=b - y))
                        for n, x, y, a, b in BOXES
                    ],
                )
            ]
        },
    ),
    "deepforest": ("a.jpg", {"t.csv": rows("image_path,xmin,ymin,xmax,ymax,label", "{i},{x},{y},{a},{b},{n}")}),
    "tensorflow table": (
        "a.jpg",
        {"t.csv": rows("filename,width,height,class,xmin,ymin,xmax,ymax", "{i},96,64,{n},{x},{y},{a},{b}")},
    ),
    "retinanet table": ("a.jpg", {"t.csv": rows("", "{i},{x},{y},{a},{b},{n}")}),
    "table of centres": (
        "a.jpg",
        {"t.csv": rows("Image;Species;Center X;Center Y;W;H", "{i};{n};{cx};{cy};{w};{h}", "a")},
    ),
    "makesense table": (
        "a.jpg",
        {
            "t.csv": rows(
                "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
                "{n},{x},{y},{w},{h},{i},96,64",
            )
        },
    ),
}


def unpacked(folder, images, files):
    for image in [images] if isinstance(images, str) else images:
        save_image(folder / image)
    for name, content in files.items():
        write(folder / (name or "given.json"), content if isinstance(content, str) else json.dumps(content))
    return folder / "given.json" if "" in files else folder


def read(*arguments, **options):
    (annotations := formats.read(*arguments, **options)).raise_problems()
    return annotations


def corners(annotations):
    return [(box.name, *(round(value, 3) for value in box[1:5])) for r in annotations.records for box in r.boxes]


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_boxes(tmp_path, export):
    annotations = read(unpacked(tmp_path, *EXPORTS[export]))
    assert (corners(annotations), annotations.classes, annotations.needs_cut) == (BOXES, ["cat", "dog"], "")
    assert summarise(annotations)["objects"] == 2 and list(annotations.headers) == [str(tmp_path / EXPORTS[export][0])]


@pytest.mark.parametrize("data", [{}, {"data.yaml": "train: .\nnc: 2"}])
def test_yolo_classes_without_names_are_numbers(tmp_path, data):
    assert read(unpacked(tmp_path, "a.jpg", {"a.txt": PLAIN, **data})).classes == ["0", "1"]


def test_keypoints_that_could_be_an_outline_are_not_guessed_at(tmp_path):
    unpacked(
        tmp_path, "a.jpg", {"a.txt": YOLO.format(" .2 .2 .3 .3 .2 .3", " .6 .6 .7 .7 .6 .7"), "classes.txt": NAMES}
    )
    assert "kpt_shape" in formats.read(tmp_path).problems[0] and corners(read(tmp_path, keypoints=6)) == BOXES


def test_a_rotated_voc_box_gives_its_extent(tmp_path):
    shape = f"<cx>40</cx><cy>30</cy><w>20</w><h>10</h><angle>{math.atan2(3, 4)}</angle>"
    text = f"<annotation><object><name>cat</name><robndbox>{shape}</robndbox></object></annotation>"
    assert corners(read(unpacked(tmp_path, "a.jpg", {"a.xml": text}))) == [("cat", 29, 20, 51, 40)]


def test_brush_masks_without_boxes_do_not_pass_for_background(tmp_path):
    def export(*regions):
        results = [dict(value=region) for region in regions]
        return unpacked(
            tmp_path, "a.jpg", {"t.json": [dict(data=dict(image="a.jpg"), annotations=[dict(result=results)])]}
        )

    brush = dict(format="rle", rle=[0, 0, 96, 0], brushlabels=["cat"])
    assert "brush masks" in formats.read(export(brush)).problems[0]
    assert "brush masks" in formats.read(export(STUDIO[0], brush, brush)).problems[0]
    assert corners(read(export(*STUDIO, brush, brush))) == BOXES


def test_camera_traps_keep_empty_images_but_not_animals_without_a_box(tmp_path):
    content = coco(categories=[dict(id=0, name="empty"), *CATEGORIES])
    content["images"] += [dict(id="e", file_name="e.jpg"), dict(id="u", file_name="u.jpg")]
    content["annotations"] += [dict(image_id="e", category_id=0), dict(image_id="u", category_id=1)]
    content["annotations"][1]["ignore"] = 1
    found = read(unpacked(tmp_path, ["a.jpg", "e.jpg", "u.jpg"], {"c.json": content}))
    assert [record.objects for record in found.records] == [1, 0] and found.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": YOLO.format(" 0.9", " 0.2"), "classes.txt": NAMES},
        {"c.json": coco(shapes=[dict(bbox=[12, 8, 24, 16], score=0.9), dict(bbox=[1, 1, 5, 5], score=0.2)])},
        {"t.csv": "image,xmin,ymin,xmax,ymax,label,score\na.jpg,12,8,36,24,cat,0.9\na.jpg,1,1,5,5,dog,0.2"},
    ],
)
def test_scored_boxes_are_labels_only_with_a_cut(tmp_path, files):
    path = unpacked(tmp_path, "a.jpg", files)
    for kind in ("mmda.BoxedImages", "mmda.CountedImages"):
        with pytest.raises(InputError, match="--min-score"):
            DATASETS.build(dict(type=kind, path=path))
    assert corners(read(path, min_score=0.5)) == BOXES[:1]


@pytest.mark.parametrize("name", ["x.json", "x.xml", "x.txt", "x.geojson", "RoiSet.zip", "masks/a.png"])
def test_a_folder_with_unknown_labels_is_not_called_empty(tmp_path, name):
    with pytest.raises(InputError, match="no format that mmda reads"):
        formats.read(unpacked(tmp_path, "a.jpg", {name: "{}", "README.txt": "Hello"}))


COUNTS = {
    "count beside label": "filename,cellCount,label\na.jpg,2,0\nb.jpg,1,1",
    "imagej summary": "Slice\tCount\tTotal Area\t%Area\na.jpg\t2\t90\t1.5\nb\t1\t40\t0.5",
    "cellprofiler images": "Count_Nuclei,FileName_DNA,ImageNumber,PathName_DNA\n2.0,a.jpg,1,/x\n1.0,b.jpg,2,/x",
    "cellprofiler objects": "FileName_DNA,Location_Center_X,Location_Center_Y\na.jpg,3,4\na.jpg,5,6\nb.jpg,7,8",
    "imagej results": " ,Label,Area,X,Y\n1,a.jpg:0001-0002,9,3,4\n2,a.jpg:0003-0004,9,5,6\n3,b.jpg,9,7,8",
    "by class": "image,type,count\na.jpg,live,2\na.jpg,dead,0\nb.jpg,dead,1",
    "own header": "well,cells\nA.JPG,2\nb.jpg,1",
}  # fmt: skip


@pytest.mark.parametrize("table", COUNTS)
def test_every_table_gives_the_same_counts_and_names_its_columns(tmp_path, table):
    found = read(unpacked(tmp_path, ["a.jpg", "b.jpg"], {"t.csv": COUNTS[table]}))
    assert [record.objects for record in found.records] == [2, 1] and " as image" in found.notes[1]


def test_a_point_table_keeps_its_empty_images(tmp_path):
    found = read(unpacked(tmp_path, ["a.jpg", "b.jpg"], {"t.csv": "image,x,y,class\na.jpg,3,4.5,live\nb.jpg,,,"}))
    assert [record.points for record in found.records] == [[("live", 3, 4.5, None)], []]


@pytest.mark.parametrize("header", ["live_count,dead_count", "label,cells", "count,corrected_count", "n_fields,cells"])
def test_two_columns_that_could_be_the_count_are_asked_about(tmp_path, header):
    path = unpacked(tmp_path, "a.jpg", {"t.csv": f"image,{header}\na.jpg,3,4"})
    with pytest.raises(InputError, match="--columns count="):
        read(path)
    assert read(path, columns=dict(count=header.split(",")[1])).records[0].count == 4
    assert summarise(read(path, columns=dict(count=header)))["classes"] == dict(
        zip(header.split(","), (3, 4), strict=True)
    )


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes, and no table"])
    for row in (["Plate 7"], [], [None, "Image", "Count"], [None, 17, 1.234]):
        (book["counts"] if "counts" in book else book.create_sheet("counts")).append(row)
    book.save(unpacked(tmp_path, "17.png", {}) / "t.xlsx")
    assert [(record.path[-6:], record.count) for record in read(tmp_path / "t.xlsx").records] == [("17.png", 1.234)]


def test_cell_counter(tmp_path):
    marker = "<Marker><MarkerX>3</MarkerX><MarkerY>4</MarkerY></Marker>"
    kinds = f"<Marker_Type><Type>1</Type><Name>live</Name>{marker * 2}</Marker_Type>"
    kinds += f"<Marker_Type><Type>2</Type>{marker}</Marker_Type>"
    text = f"<CellCounter_Marker_File><Marker_Data>{kinds}</Marker_Data></CellCounter_Marker_File>"
    assert summarise(read(unpacked(tmp_path, "a.tif", {"CellCounter_a.xml": text})))["classes"] == {
        "Type 2": 1,
        "live": 2,
    }


@pytest.mark.parametrize("export", ["labelimg yolo", "deepforest", "voc splits", "labelme"])
def test_names_match_across_normal_forms(tmp_path, export):
    image, files = EXPORTS[export]
    renamed = json.loads(
        json.dumps(files)
        .replace("a.jpg", "é.jpg")
        .replace("a.txt", "é.txt")
        .replace("a.xml", "é.xml")
        .replace("a.json", "é.json")
    )
    assert corners(read(unpacked(tmp_path, image.replace("a.", unicodedata.normalize("NFD", "é.")), renamed))) == BOXES


def test_a_name_never_takes_a_namesake_in_silence(tmp_path):
    files = {"t.csv": "image,count\na.jpg,1\nb.jpg,2"}
    assert "b.jpg: no such image" in formats.read(unpacked(tmp_path / "1", ["a.jpg", "x/b.jpg"], files)).problems[0]
    assert "could be" in formats.read(unpacked(tmp_path / "2", ["x/a.jpg", "y/a.jpg"], files)).problems[0]
    assert (
        "could be"
        in formats.read(unpacked(tmp_path / "3", ["a.jpg", "a.png"], {"t.csv": "image,count\na,1"})).problems[0]
    )


@pytest.mark.parametrize(("colour", "radius"), [((255, 0, 0), 0), ((255, 255, 255), 0), ((255, 0, 0), 2)])
@pytest.mark.parametrize("options", [dict(format="PNG"), dict(format="JPEG", quality=90), dict(format="JPEG")])
def test_dots_are_counted_once_whatever_their_size_and_compression(tmp_path, colour, radius, options):
    dots = np.zeros((256, 256, 3), np.uint8)
    cells = np.random.default_rng(0).permutation(400)[:142]
    for y, x in zip(*np.divmod(cells, 20), strict=True):
        dots[12 * y + 5 + x % 3 - radius : 12 * y + 6 + x % 3 + radius, 12 * x + 5 - radius : 12 * x + 6 + radius] = (
            colour
        )
    save_image(tmp_path / "1cell.png", 256, 256)
    Image.fromarray(dots).save(tmp_path / "1dots.png", **options)
    found = formats.read(tmp_path)
    is_hopeless = options == dict(format="JPEG") and (colour, radius) == ((255, 0, 0), 0)
    assert [record.objects for record in found.records] == [142] or (is_hopeless and "too noisy" in found.problems[0])


def rotated(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(path).save(path, exif=exif)


def test_an_exif_rotation_is_settled_by_a_stated_size_or_asked_about(tmp_path):
    on_raw = [("cat", 40, 12, 56, 36), ("dog", 8, 48, 32, 72)]
    path = miniatures.coco(tmp_path / "coco", {"a.jpg": BOXES})
    rotated(tmp_path / "coco/images/a.jpg")
    assert corners(read(path)) == on_raw
    path = unpacked(tmp_path / "yolo", *EXPORTS["labelimg yolo"])
    rotated(path / "a.jpg")
    assert "--orientation" in formats.read(path).problems[0]
    assert corners(read(path, orientation="raw")) == on_raw
    assert corners(read(path, orientation="upright"))[0] == ("cat", 8, 12, 24, 36)


def test_the_sample_cases(shared_data):
    cases = shared_data.parent / "cases"
    for name, case in json.loads((cases / "expected.json").read_text()).items():
        summary = summarise(read(cases / case["path"]))
        assert (summary["images"], summary["objects"], list(summary["classes"])) == (
            case["images"],
            case["objects"],
            case["classes"],
        ), name


def test_spellings_of_one_class_are_merged_and_named(tmp_path):
    names = ["cat", "cat", "CAT", "cat.", "\uff43at"]
    text = "image,x,y,class\n" + "".join(f"a.jpg,{x},1,{name}\n" for x, name in enumerate(names))
    summary = summarise(read(unpacked(tmp_path, "a.jpg", {"t.csv": text})))
    assert summary["classes"] == {"cat": 5} and "read the class 'CAT' as 'cat'" in summary["notes"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "0 .5 .5 .2 .2 .45 .45 2 .55 .55 2 .1"},
        {"a.txt": "0 .5 .5 .2 .2 .45 .45 .1", "data.yaml": "train: .\nnc: 1\nkpt_shape: [1, 2]"},
        {"a.txt": "0 .5 .5 .2 .2 .1 4"},
        {"t.csv": "image,x,y,scores\na.jpg,3,4,0.1"},
    ],
)
def test_a_score_is_found_beside_keypoints_ids_and_points(tmp_path, files):
    path = unpacked(tmp_path, "a.jpg", files)
    assert [read(path, min_score=cut).records[0].objects for cut in (0.05, 0.5)] == [1, 0]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.txt": "0 .5 .5 .2 .2 .45 .45 .55 .55"}, "could be keypoints"),
        ({"a.txt": "0 .5 .5 .2 .2 .45 .45 .98 .55 .55 .91"}, "could be keypoints"),
        ({"a.txt": PLAIN, "renamed.txt": PLAIN}, "no image has this name"),
        ({"a.json": dict(shapes=[dict(label="x", shape_type="line")])}, "no objects.*1 line"),
        ({"t.csv": "image,x,y,plants\na.jpg,3,4,120\nb.jpg,5,6,80"}, "count=plants"),
    ],
)
def test_what_is_ambiguous_or_empty_is_named(tmp_path, files, reason):
    with pytest.raises(InputError, match=reason):
        read(unpacked(tmp_path, ["a.jpg", "b.jpg"], files))


def test_a_mistyped_column_is_refused(tmp_path):
    path = unpacked(tmp_path, "a.jpg", {"t.csv": "image,count,manual\na.jpg,3,4"})
    with pytest.raises(SystemExit, match="'manaul' as count"):
        main(["inspect", str(path), "--columns", "count=manaul"])
