"""The commands under torchrun, with two processes on the CPU."""

import json
import subprocess
import sys

import pytest
from runs import THIN_DETECTOR

from mmda.cli import main

SCRIPT = """
import json, os, sys, time
from mmda.engine import ranks

with ranks.first_rank_first():
    if not ranks.torchrun_rank():
        time.sleep(0.5)
        open("written", "w").close()
    assert os.path.exists("written")
assert ranks.from_first_rank(ranks.torchrun_rank()) == 0
parts = ranks.gathered((list(ranks.own_share(range(5))), bytes(9 * 2**20)))
assert [(share, len(large)) for share, large in parts] == (
    [] if ranks.torchrun_rank() else [([0, 1], 9 * 2**20), ([2, 3, 4], 9 * 2**20)]
)
"""


def torchrun(*arguments, cwd):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_ranks_wait_for_the_first_and_exchange_large_values(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    torchrun("script.py", cwd=tmp_path)
    assert (tmp_path / "written").exists()


def test_detect_trains_on_all_ranks_and_predict_gives_one_processs_result(fog, tmp_path):
    data = ["--source", fog / "clear/train.json", "--target", fog / "foggy/train", "--val", fog / "foggy/test.json"]
    options = ["--network", "resnet", "--smoke", "--cfg-options", "pretrained=None", *THIN_DETECTOR]
    printed = torchrun("-m", "mmda", "detect", *data, "--work-dir", "run", *options, cwd=tmp_path)
    assert printed.count("Report:") == printed.count("Stages:") == 1
    assert "GPU number: 2" in "".join(log.read_text() for log in tmp_path.glob("run/adapt/*/*.log"))
    assert "AP50" in json.loads((tmp_path / "run/results.json").read_text())["metrics"]

    torchrun("-m", "mmda", "predict", "run", fog / "foggy/test", "--out", "shared.json", cwd=tmp_path)
    main.main(["predict", str(tmp_path / "run"), str(fog / "foggy/test"), "--out", str(tmp_path / "alone.json")])
    shared, alone = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("shared", "alone"))
    assert shared["images"] == alone["images"] and alone["annotations"]
    scores = [sorted(box["score"] for box in found["annotations"]) for found in (shared, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
