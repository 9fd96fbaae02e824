"""Detectors that mmda did not build: mmdet's own configs and small Hugging Face models."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from building import teacher_finds
from miniatures import THIN, write
from mmdet.structures import DetDataSample
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData
from PIL import Image

import mmda
from mmda.cli.main import main
from mmda.deploy.classes import class_rows, fit_background, weights_for_classes, with_class_count
from mmda.deploy.trained import Trained, build_network
from mmda.detection.box_detectors import as_box_detector
from mmda.detection.step import STRONG, Step
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import config_text, overlay, parse_config
from mmda.registry import MODELS

NARROW = dict(backbone=dict(depth=18, **THIN), neck=dict(in_channels=[16, 32, 64, 128]))
FEW_ROIS = dict(test_cfg=dict(rpn=dict(max_per_img=20)), train_cfg=dict(rpn_proposal=dict(max_per_img=20)))
MMDET = {
    "retinanet/retinanet_r18_fpn_1x_coco.py": NARROW,
    "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py": NARROW,
    "rtmdet/rtmdet_tiny_8xb32-300e_coco.py": {},
    "yolox/yolox_tiny_8xb8-300e_coco.py": {},
    "ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py": {},
    "dino/dino-4scale_r50_8xb2-12e_coco.py": overlay(
        NARROW,
        dict(
            neck=dict(in_channels=[32, 64, 128]),
            num_queries=20,
            encoder=dict(num_layers=1),
            decoder=dict(num_layers=1),
            test_cfg=dict(max_per_img=20),
        ),
    ),
    "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py": NARROW | FEW_ROIS,
    "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py": NARROW | FEW_ROIS,
}


def stock(name):
    return overlay(parse_config(config_text(dict(_base_=f"mmdet::{name}"))).to_dict()["model"], MMDET[name])


@pytest.mark.parametrize("name", MMDET)
def test_a_teachers_box_lands_on_its_object_and_is_learnt_from(name):
    views = dict(unsup_teacher=dict(domain="target"), unsup_student=dict(domain="target", zoom=(0.7, 1.2)))
    objectives = dict(pseudo_label=dict(type="mmda.PseudoLabelLoss"))
    model = MODELS.build(
        ConfigDict(type="mmda.DomainAdaptiveDetector", detector=stock(name), views=views, objectives=objectives)
    )
    image = torch.zeros(3, 100, 150, dtype=torch.uint8)
    image[:, 30:70, 50:100] = 255
    teacher_finds(model.train(), *[[[50, 30, 100, 70, 0.95, 2]]] * 2)
    for _ in range(12):  # YOLOX's own resizing would start at the tenth step.
        facts = dict(img_shape=(100, 150), ori_shape=(100, 150), homography_matrix=np.eye(3))
        samples = [
            DetDataSample(
                metainfo=facts, gt_instances=InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0).long())
            )
            for _ in range(2)
        ]
        batch = model.data_preprocessor(dict(inputs=dict(target=[image] * 2), data_samples=dict(target=samples)), True)
        for pixels, box in zip(batch["inputs"][STRONG], Step(model, *batch.values()).pseudo_labels.boxes, strict=True):
            rows, columns = (pixels[0] > 0.9 * pixels[0].max()).nonzero().T
            assert box.tolist() == pytest.approx(
                np.array([columns.min(), rows.min(), columns.max(), rows.max()]), abs=3
            )
    total, losses = model.parse_losses(model(**batch, mode="loss"))
    total.backward()
    assert losses["pseudo_boxes"] == 1 and total.isfinite()
    assert any(weight.grad is not None and weight.grad.any() for weight in model.student.backbone.parameters())
    found = model.student.eval().predict(batch["inputs"][STRONG], batch["data_samples"][STRONG], rescale=False)
    assert [sample.pred_instances.bboxes.shape[1] for sample in found] == [4, 4]


@pytest.mark.parametrize("name", [name for name in MMDET if name.startswith(("retinanet", "yolox", "mask"))])
def test_a_class_keeps_its_outputs_wherever_it_moves(name):
    cfg = with_class_count(as_box_detector(stock(name)), 80, 3)
    trained = Trained(
        network=(old := build_network(cfg)),
        task="detect",
        model_cfg=cfg,
        pipeline=[],
        classes=["a", "b", "c"],
        files=[],
    )
    new = build_network(with_class_count(cfg, 3, 4), weights_for_classes(trained, ["C", "new", "a", "b"], []))
    if "roi_head" in cfg:
        features = torch.randn(5, 256, 7, 7)
        (logits, deltas), (moved, moved_deltas) = (network.roi_head.bbox_head(features) for network in (old, new))
        torch.testing.assert_close(
            (logits, deltas.view(5, 3, 4)), (moved[:, [2, 3, 0, 4]], moved_deltas.view(5, 4, 4)[:, [2, 3, 0]])
        )
    else:
        image = torch.randn(1, 3, 64, 64)
        logits, moved = (network(image)[0][0].unflatten(1, (-1, count)) for network, count in ((old, 3), (new, 4)))
        torch.testing.assert_close((logits, logits.mean(2)), (moved[:, :, [2, 3, 0]], moved[:, :, 1]))


def test_point_rend_is_a_faster_rcnn_without_its_masks():
    cfg = parse_config(config_text(dict(_base_="mmdet::point_rend/point-rend_r50-caffe_fpn_ms-1x_coco.py")))
    head = build_network(as_box_detector(overlay(cfg.to_dict()["model"], NARROW))).roi_head
    assert type(head).__name__ == "StandardRoIHead" and head.with_bbox and not head.with_mask


@pytest.mark.parametrize("name", ["rtmdet/rtmdet-ins_tiny_8xb32-300e_coco.py", "yolact/yolact_r50_1xb8-55e_coco.py"])
def test_a_detector_whose_boxes_need_masks_is_refused(name):
    with pytest.raises(mmda.InputError, match="together with masks"):
        as_box_detector(parse_config(config_text(dict(_base_=f"mmdet::{name}"))).to_dict()["model"])


def test_yolov3_keeps_its_box_rows_before_its_classes():
    assert class_rows(torch.arange(14.0), "convs_pred.0.bias", 2, 2, [1]).tolist() == [
        0,
        1,
        2,
        3,
        4,
        6,
        7,
        8,
        9,
        10,
        11,
        13,
    ]


def test_a_dropped_class_becomes_background():
    features = torch.cat([torch.eye(3).repeat(200, 1), torch.ones(600, 1)], 1)  # Cars, people and nothing.
    rows = torch.tensor([[6.0, 2, 0, 0], [0, 8, 0, 0], [0, 0, 6, 0]])
    refitted = torch.stack([rows[0], fit_background(rows, features, [0])])
    before, naive, after = ((features[:3] @ weights.T).softmax(1)[:, 0] for weights in (rows, rows[::2], refitted))
    assert naive[1] > 0.8 and after.tolist() == pytest.approx(before.tolist(), abs=0.04)


def adapt(fog, run, *flags):
    main(["detect", *map(str, flags), "--target=foggy/train", f"--data-root={fog}", f"--work-dir={run}", "--smoke"])


def test_an_mmdet_model_adapts_and_goes_back_to_plain_mmdet(fog, tmp_path):
    name = "retinanet/retinanet_r18_fpn_1x_coco.py"
    changes = dict(NARROW, bbox_head=dict(num_classes=2, stacked_convs=1), test_cfg=dict(max_per_img=5))
    config = write(tmp_path / "mine.py", config_text(dict(_base_=f"mmdet::{name}", model=changes)))
    network = build_network(as_box_detector(Config.fromfile(config).to_dict()["model"]))
    torch.save(
        dict(state_dict=network.state_dict(), meta=dict(dataset_meta=dict(classes=("Disc", "cow")))),
        tmp_path / "epoch_9.pth",
    )
    adapt(
        fog, tmp_path / "run", "--model", config, "--labels=foggy/test.json", "--cfg-options", "image_scale=(128,128)"
    )
    run = mmda.Run(tmp_path / "run")
    run.export(tmp_path / "out")
    assert run.predictor.classes == ["disc", "square", "triangle"] and not (tmp_path / "out/model.onnx").exists()

    # This process has only the stand-in ops of mmda, which take the place of an mmcv with compiled ones.
    script = """import sys, json, mmda
from mmdet.apis import inference_detector, init_detector
sys.modules["mmda.registry"] = None
found = inference_detector(init_detector("out/config.py", "out/model.pth", device="cpu"), sys.argv[1]).pred_instances
print(json.dumps(found.scores.tolist()))"""
    image = fog / "foggy/test/0000.png"
    printed = subprocess.run(
        [sys.executable, "-c", script, image], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    expected = [found.score for found in run.predict(image)[0].detections]
    assert expected and json.loads(printed.stdout.splitlines()[-1]) == pytest.approx(expected, abs=1e-4)


def tiny_hugging_face(kind, folder):
    transformers = pytest.importorskip("transformers")
    labels = dict(id2label=dict(enumerate(["cow", "Disc", "square"])))
    sizes = dict(d_model=32, encoder_layers=1, decoder_layers=2, encoder_ffn_dim=32, decoder_ffn_dim=32, num_queries=10)
    stages = dict(embedding_size=16, hidden_sizes=[16, 32, 32, 32], depths=[1] * 4, layer_type="basic")
    if kind == "detr":
        backbone = transformers.ResNetConfig(**stages, out_indices=[4])
        processor = transformers.DetrImageProcessor(size=dict(shortest_edge=128, longest_edge=256))
    else:
        backbone = transformers.RTDetrResNetConfig(**stages, out_indices=[2, 3, 4])
        sizes |= dict(
            encoder_in_channels=[32] * 3,
            decoder_in_channels=[32] * 3,
            encoder_hidden_dim=32,
            num_denoising=10,
            initializer_bias_prior_prob=0.5,
        )
        processor = transformers.RTDetrImageProcessor(size=dict(height=128, width=128))
    config = transformers.AutoConfig.for_model(kind, backbone_config=backbone, **sizes, **labels)
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return transformers


@pytest.mark.parametrize("kind", ["detr", "rt_detr", "d_fine"])
def test_a_hugging_face_model_adapts_and_goes_back_to_plain_transformers(kind, fog, tmp_path):
    transformers = tiny_hugging_face(kind, tmp_path / "hub")
    adapt(fog, tmp_path / "run", "--model", tmp_path / "hub", "--classes", "square", "disc", "--val=foggy/test.json")
    start, end = (
        read_weights(path)[0] for path in (*tmp_path.glob("run/start/*.safetensors"), tmp_path / "run/model.pth")
    )
    assert any(not torch.equal(weight, end[f"teacher.{key}"]) for key, weight in start.items())
    main(["export", str(tmp_path / "run"), f"--out={tmp_path / 'out'}"])

    model = transformers.AutoModelForObjectDetection.from_pretrained(tmp_path / "out")
    processor, path = transformers.AutoImageProcessor.from_pretrained(tmp_path / "out"), fog / "foggy/test/0000.png"
    with torch.no_grad():
        outputs = model(**processor(Image.open(path), return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(128, 128)])
    # A random model is sure of all its few queries, so `Predictor` would take the image for a crowd and tile it.
    (ours,) = mmda.Predictor(tmp_path / "out").network.fitted([np.asarray(Image.open(path))])
    best = theirs["scores"].argmax()
    assert model.config.id2label == {0: "square", 1: "disc"}
    assert ours[0, 4] == pytest.approx(theirs["scores"][best].item(), abs=1e-4)
    boxes = theirs["boxes"][theirs["scores"] > theirs["scores"][best] - 1e-4].clamp(0, 128)
    assert (boxes - torch.tensor(ours[0, :4])).abs().amax(1).min() < 0.1


def test_a_repositorys_own_code_is_never_run(tmp_path):
    pytest.importorskip("transformers")
    classes = dict(AutoConfig="own.Config", AutoModelForObjectDetection="own.Model")
    write(tmp_path / "config.json", json.dumps(dict(model_type="own", auto_map=classes)))
    write(tmp_path / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(mmda.InputError, match="can be loaded"):
        mmda.Predictor(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_model_keeps_its_own_names_and_imports_and_is_never_replaced(fog, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "own_parts.py", "")
    changes = dict(NARROW, bbox_head=dict(stacked_convs=1))
    entries = dict(_base_=f"mmdet::{next(iter(MMDET))}", model=changes, custom_imports=dict(imports=["own_parts"]))
    config = write(tmp_path / "mine/config.py", config_text(entries))
    state = build_network(as_box_detector(Config.fromfile(config).to_dict()["model"])).state_dict()
    torch.save(dict(state_dict=state, meta=dict(dataset_meta=dict(classes=("balloon",)))), tmp_path / "mine/model.pth")
    assert mmda.Predictor(config).classes[:2] == ["balloon", "unused 1"]
    main(["export", str(config), f"--out={tmp_path / 'out'}"])
    assert "own_parts" in Config.fromfile(tmp_path / "out/config.py").custom_imports.imports
    with pytest.raises(SystemExit, match="holds --model"):
        adapt(fog, config.parent, "--model", config.parent, "--overwrite")
