"""``mmda.detect`` and its streams, a config's overrides, and mmdet's own tools."""

import runpy
import subprocess
import sys
from pathlib import Path

import mmdet
import numpy as np
import pytest
import torch
from building import FOG_CCTF, stage_config
from miniatures import CONFIGS
from mmdet.apis import inference_detector, init_detector
from mmengine.config import Config, DictAction
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from runs import THIN_DETECTOR

import mmda
from mmda.cli.main import main
from mmda.detection import FoundationFusion
from mmda.engine.checkpoints import read_weights
from mmda.engine.config import read_config
from mmda.engine.stages import StagedRunner
from mmda.engine.unpickling import plain_loading
from mmda.registry import DATASETS, MODELS
from mmda.report.run import logged_curves

THIN = {key: DictAction._parse_iterable(value) for key, value in (entry.split("=") for entry in THIN_DETECTOR)}
SMALL = dict(network="resnet", cfg_options=dict(THIN, pretrained=None))
MMDET_TOOLS = Path(mmdet.__file__).parent / ".mim/tools"


@pytest.fixture(scope="module")
def first(fog, tmp_path_factory):
    data = dict(source=fog / "clear/train.json", target=fog / "foggy/train", val=fog / "foggy/test.json")
    return mmda.detect(**data, work_dir=tmp_path_factory.mktemp("first"), smoke=True, **SMALL)


def test_a_run_has_its_scores_predictions_and_export(first, fog, tmp_path):
    assert "AP50" in first.metrics and first.report.is_file()
    first.export(tmp_path, onnx=False)
    assert mmda.Predictor(tmp_path)(fog / "foggy/test") == mmda.Run(first.work_dir).predict(fog / "foggy/test")
    assert read_weights(first.work_dir / "model.pth")[1]["task"] == "detect"


@pytest.mark.parametrize(
    ("given", "method", "objectives"),
    [
        ("model target", "recommended", {"model_labelled"}),
        ("model target", "mean_teacher", {"pseudo_label"}),
        ("model target labels", "recommended", {"labels", "pseudo_label"}),
        ("model labels", "fine_tune", {"labels"}),
        ("model source target", "recommended", {"source", "pseudo_label"}),
        ("source target labels", "recommended", {"labels"}),
        ("source labels", "fine_tune", {"labels"}),
        ("target labels", "recommended", {"labels", "pseudo_label"}),
    ],
)
def test_the_last_stage_learns_from_the_streams_that_are_given(given, method, objectives, first, fog, tmp_path):
    data = dict(model=first, source="clear/train.json", target="foggy/train", labels="foggy/test.json")
    request = {name: data[name] for name in given.split()} | ({} if "model" in given else SMALL)
    *_, last = mmda.detect(**request, method=method, data_root=fog, work_dir=tmp_path, smoke=True).results["stages"]
    assert {key.split(".")[0] for key in logged_curves(tmp_path / last) if ".loss" in key} == objectives


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (dict(target="foggy/train"), "Give --source, --model or --labels"),
        (dict(source="clear/train.json"), "needs --target"),
        (dict(model=True, target="foggy/train", classes=["cow"]), "names 'cow', but there are only: disc"),
        (dict(model=True, target="foggy/train", labels="foggy/test.json", val="foggy/test.json"), "also in --labels"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_anything_is_written(request_, reason, first, fog, tmp_path):
    with pytest.raises(mmda.InputError, match=reason):
        mmda.detect(**request_ | (dict(model=first) if "model" in request_ else {}), data_root=fog, work_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_childs_hooks_add_to_the_methods(fog):
    hooks = stage_config(FOG_CCTF, fog, custom_hooks=[dict(type="EmptyCacheHook")]).custom_hooks
    assert [hook.type for hook in hooks] == ["mmda.TeacherEMAHook", "mmda.CompileHook", "EmptyCacheHook"]


def test_a_teacher_that_nothing_moves_is_refused(first, tmp_path):
    with pytest.raises(mmda.InputError, match="No hook updates the teacher"):
        StagedRunner(read_config(first.work_dir / "config.py", dict(custom_hooks=[], work_dir=str(tmp_path)))).train()


def test_a_second_try_starts_from_the_same_weights(first, tmp_path):
    options = {"load_from": str(first.work_dir / "model.pth"), "optim_wrapper.optimizer.lr": 0, "smoke": True}
    runner = StagedRunner(read_config(first.work_dir / "config.py", dict(options, work_dir=str(tmp_path))), quiet=True)
    runner.train(), runner.train()
    weights = (
        read_weights(run / "model.pth")[0]["student.rpn_head.rpn_conv.weight"] for run in (first.work_dir, tmp_path)
    )
    assert torch.equal(*weights)


def test_an_added_step_comes_before_packing_and_image_scale_holds_under_every_schedule(fog):
    changes = {"train_dataloader.dataset.random.pad": dict(type="Pad", size=(200, 100)), "image_scale": (96, 96)}
    dataset = stage_config(
        CONFIGS / "recommended/recommended_faster-rcnn_r18_clear2fog.py", fog, **changes
    ).train_dataloader.dataset
    assert dataset.fixed.resize.scale == (96, 96) and DATASETS.build(dataset)[0]["inputs"].shape == (3, 100, 200)


def test_a_users_own_arrays_load_during_a_run(tmp_path):
    torch.save(np.arange(3), tmp_path / "a.pt")
    with plain_loading():
        assert torch.load(tmp_path / "a.pt", weights_only=False).tolist() == [0, 1, 2]


def run_tool(script, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(MMDET_TOOLS / script), run_name="__main__")


def test_stock_tools_read_the_output_of_config(first, fog, tmp_path, monkeypatch):
    plain = tmp_path / "plain.py"
    main(["config", str(first.work_dir / "recipe.py"), "--smoke", f"--work-dir={first.work_dir}", f"--out={plain}"])
    runner = Runner.from_cfg(Config({**Config.fromfile(plain), "work_dir": str(tmp_path)}))
    runner.train()
    assert runner.iter == 2

    image, model = fog / "foggy/test/0000.png", init_detector(plain, str(first.work_dir / "model.pth"), device="cpu")
    best = inference_detector(model, str(image)).pred_instances.scores[0]
    assert best == pytest.approx(first.predict(image)[0].detections[0].score, abs=1e-4)
    run_tool(
        "analysis_tools/browse_dataset.py",
        plain,
        "--not-show",
        "--output-dir",
        tmp_path / "seen",
        monkeypatch=monkeypatch,
    )
    assert len(list((tmp_path / "seen").iterdir())) == 4


def test_mmdets_own_train_script_runs_every_stage(fog, tmp_path):
    options = [f"data_root={fog}", "smoke=True", "pretrained=None", *THIN_DETECTOR]
    script = [sys.executable, MMDET_TOOLS / "train.py", FOG_CCTF, "--work-dir", tmp_path, "--cfg-options", *options]
    subprocess.run(script, check=True, capture_output=True)
    assert list(mmda.Run(tmp_path).results["stages"]) == ["burn_in", "adapt"]


THIN_DEFAULT = {
    "pretrained": None,
    "detector.backbone.transformer.depth": 1,
    "detector.backbone.conv.base_channels": 16,
    "detector.backbone.conv.stem_channels": 16,
    "detector.neck.in_channels": [16, 32, 448, 448],
    "backbone_channels": 448,
}


@pytest.mark.parametrize("method", ["cctf", "aldi", "cmt"])
def test_the_published_methods_run_on_the_default_network(method, fog, tmp_path):
    data = dict(source="clear/train.json", target="foggy/train", data_root=fog)
    mmda.detect(**data, method=method, work_dir=tmp_path, smoke=True, cfg_options=THIN_DEFAULT)
    assert "pseudo_boxes" in logged_curves(tmp_path / "adapt")


def test_the_default_networks_exports_vote_as_its_run_does(fog, tmp_path):
    data, image = dict(source="clear/train.json", target="foggy/train", data_root=fog), fog / "foggy/test/0000.png"
    run = mmda.detect(**data, work_dir=tmp_path / "run", smoke=True, cfg_options=THIN_DEFAULT)
    assert tmp_path / "out/model.onnx" in run.export(tmp_path / "out")  # It has then been checked against the run.

    def best_boxes(**changes):
        model = init_detector(tmp_path / "out/config.py", str(tmp_path / "out/model.pth"), "none", "cpu", changes)
        return inference_detector(model, str(image)).pred_instances.bboxes[:10]

    expected = torch.tensor([found.box for found in run.predict(image)[0].detections[:10]])
    torch.testing.assert_close(best_boxes(), expected, atol=0.1, rtol=0)
    assert (best_boxes(**{"model.test_cfg.rcnn.vote_iou": None}) - expected).abs().max() > 0.5


def test_a_rate_for_a_whole_head_leaves_its_output_layers_to_adamw(fog, tmp_path):
    rates = {f"optim_wrapper.paramwise_cfg.custom_keys.{head}.lr_mult": 2 for head in ("rpn_head", "roi_head")}
    mmda.detect(
        fog / "clear/train.json", fog / "foggy/train", work_dir=tmp_path, smoke=True, cfg_options=THIN_DEFAULT | rates
    )
    cfg = read_config(tmp_path / "config.py")
    network = MODELS.build(cfg.model.detector)
    groups = build_optim_wrapper(network, cfg.optim_wrapper).optimizer.param_groups
    exempt = {id(weight) for group in groups if not group["orthogonal"] for weight in group["params"]}
    layers = {name.split(".")[-2] for name, weight in network.named_parameters() if id(weight) in exempt}
    assert layers == {"rpn_cls", "rpn_reg", "fc_cls", "fc_reg"}


def test_the_transformers_tokens_are_timms():
    conv = dict(type="ResNet", depth=18, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,))
    backbone = FoundationFusion(conv, dict(model_name="vit_small_patch14_dinov2", depth=2, img_size=56), "").double()
    images = torch.randn(2, 3, 64, 64, dtype=torch.float64)
    resized = torch.nn.functional.interpolate(images, 56, mode="bilinear")
    (expected,) = backbone.transformer.forward_intermediates(resized, 1, norm=True, intermediates_only=True)
    torch.testing.assert_close(backbone(images)[0][:, 256:], expected)
