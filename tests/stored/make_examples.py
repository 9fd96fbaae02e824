"""Writes tiny runs, exports and checkpoints in today's format to ``v<format version>``, with what they predict.

Run it once for each new format version. The older folders stay as they are: they stand for what users have stored.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import mmda
from mmda.cli import train
from mmda.cli.main import main
from mmda.compat import CONFIG_DIR
from mmda.data.synthetic.cells import write_cells
from mmda.data.synthetic.fog import write_scenes
from mmda.engine.checkpoints import FORMAT_VERSION

TINY = dict(base_channels=2, stem_channels=2, num_stages=1, strides=(1,), dilations=(1,), out_indices=(0,))
DETECTOR = dict(
    backbone=TINY,
    neck=dict(in_channels=[2], out_channels=4, num_outs=1),
    rpn_head=dict(in_channels=4, feat_channels=4, anchor_generator=dict(strides=[4])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=4, featmap_strides=[4]), bbox_head=dict(in_channels=4, fc_out_channels=4)
    ),
)
# For each task: the recipe, its last stage and what makes it tiny.
RUNS = dict(
    detect=(
        "recommended/recommended_faster-rcnn_r18_clear2fog.py",
        "adapt",
        f"detector = {DETECTOR}\ntrain_cfg = dict(max_iters=4)\nstages = dict(burn_in=None)\n",
    ),
    count=(
        "local_sum/local-sum_r18_cells_s2t3.py",
        "fine_tune",
        f"regressor = dict(backbone={TINY}, head=dict(in_channels=2))\nmodel = dict(head=dict(widths=(4,)))\nk = 4\n"
        "image_scale = (64, 64)\nstages = dict(pretrain=None, fine_tune=dict(train_cfg=dict(max_epochs=1)))\n",
    ),
)


def write_data(root):
    write_scenes(root, train=6, test=4)
    for domain in ("S", "T3"):
        write_cells(root, domain, images=20)


def numbers(prediction):
    return (
        [[found.score, *found.box] for found in prediction.detections[:3]]
        if prediction.count is None
        else [[prediction.count, *prediction.interval]]
    )


def store(task, root, out):
    recipe, stage, changes = RUNS[task]
    saving = "default_hooks = dict(checkpoint=dict(by_epoch=False, interval=3, max_keep_ckpts=1))\npretrained = None\n"
    (root / "tiny.py").write_text(f"_base_ = {str(CONFIG_DIR / recipe)!r}\n{changes}{saving}")
    train.main([str(root / "tiny.py"), f"--data-root={root}", f"--work-dir={root / task}"])
    main(["export", str(root / task), f"--out={out / 'export'}", "--no-onnx"])
    (out / "run").mkdir()
    for name in ("model.pth", "results.json"):
        shutil.copy(root / task / name, out / "run")
    config = re.sub(f"{re.escape(str(root))}/?", "", (root / task / "config.py").read_text())
    (out / "run/config.py").write_text(config)
    shutil.copy(next((root / task / stage).glob("iter_*.pth")), out / "checkpoint.pth")
    (out / "predicted.json").write_text(json.dumps(numbers(mmda.Predictor(out / "run")(out.parent / "image.png")[0])))


if __name__ == "__main__":
    out = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    if out.exists():
        sys.exit(f"{out} exists, and must not change.")
    with tempfile.TemporaryDirectory() as folder:
        write_data(root := Path(folder))
        out.mkdir()
        shutil.copy(min((root / "foggy/test").iterdir()), out / "image.png")
        for task in RUNS:
            store(task, root, out / task)
