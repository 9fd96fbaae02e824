"""The GPU check, rehearsed on the CPU."""

import json
import os
import subprocess
import sys

import pytest
from miniatures import REPO

FAULTS = """
import json, os, pathlib, sys, time
import gpu_check

def raises(_): raise ValueError("wrong")
def crashes(_): os._exit(3)
def passes(_): return dict(figure=1)
def hangs(_): time.sleep(600)

gpu_check.ROUNDS = [[raises, crashes], [passes], [hangs]]
print(json.dumps(gpu_check.run_rounds(gpu_check.Setting(pathlib.Path(), True), seconds=5)))
"""


def python(*arguments, cwd):
    environment = dict(os.environ, CUDA_VISIBLE_DEVICES="", PYTHONPATH=f"{REPO}{os.pathsep}{REPO / 'benchmarks'}")
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd, env=environment)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


@pytest.mark.slow
def test_the_rehearsal_passes(tmp_path):
    results = python(REPO / "benchmarks/gpu_check.py", "--rehearse", cwd=tmp_path)
    checks = results["checks"]
    assert results["ok"], json.dumps({name: check for name, check in checks.items() if not check["ok"]}, indent=1)
    assert checks["resumed"]["largest_weight_difference"] == 0 and checks["step"]["fp32"]["loss_error"] == 0
    assert checks["stock_speed"]["step_ms"] > 0 and "speedup" not in results


def test_it_goes_on_after_an_error_and_a_crash_and_ends_in_time(tmp_path):
    results = python("-c", FAULTS, cwd=tmp_path)
    faults = {name: check.get("error", "").strip().rpartition("\n")[2] for name, check in results["checks"].items()}
    assert not results["ok"] and faults == dict(
        raises="ValueError: wrong", crashes="Its process ended with status 3.", passes="", hangs="It ran out of time."
    )
