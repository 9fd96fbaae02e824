"""Runs the commands and code of the README and the docs, in order, on miniature data and as smoke runs."""

import re
import runpy
import shlex
from pathlib import Path

import miniatures
import pytest
import torch
import torchvision
from miniatures import CONFIGS, REPO
from runs import FEW_ROIS

from mmda.cli import main, test, train

PAGES = [
    p for p in [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))] if re.search("```(bash|python)", p.read_text())
]
SHORTENED = {"detect", "count", "demo"}
ONE_BLOCK = ["pretrained=None", "detector.backbone.transformer.depth=1", *FEW_ROIS]
NARROW_HEAD = ["detector.roi_head.bbox_head.fc_out_channels=32", *FEW_ROIS]


def with_options(arguments, options):
    return [*arguments, *([] if "--cfg-options" in arguments else ["--cfg-options"]), *options]


def run_command(words, weights, has_full_network):
    match words:
        case ["python", "-m", "mmda", "detect", *rest] if not has_full_network and "--model" not in rest:
            main.main(["detect", *with_options(rest, ONE_BLOCK), "--smoke"])
        case ["python", "-m", "mmda", "gap", *rest]:
            main.main(["gap", *rest, "--pretrained", weights])
        case ["python", "-m", "mmda", "suggest", *rest] if "--model" in rest:
            main.main(["suggest", *rest, "--pretrained", weights, "--k", "2"])
        case ["python", "-m", "mmda", "suggest", *rest, table]:
            main.main(["suggest", *rest, table, "--pretrained", weights, "--k", "4"])
            names = Path(table).read_text().splitlines()[1:]
            Path(table).write_text("".join(f"{name}{count}\n" for count, name in enumerate(names)))
        case ["python", "-m", "mmda", "cells", *rest]:
            main.main(["cells", *rest, "--images", "100"])
        case ["python", "-m", "mmda", name, *rest]:
            main.main([name, *rest, *(["--smoke"] if name in SHORTENED else [])])
        case ["mim", "train", "mmda", *rest] | ["PYTHONPATH=.", "mim", "train", "mmda", *rest]:
            if "vgg16" in rest[0]:  # test_installs runs this detector as it is.
                rest = with_options(rest, NARROW_HEAD)
            train.main([*rest, "--smoke"])
        case ["mim", "test", "mmda", config, "--checkpoint", *rest]:
            test.main([config, *rest, "--smoke"])
        case ["make", "demo"]:
            main.main(["demo", "--smoke"])
        case ["make", "test" | "install"] | ["source", _]:
            pass  # These are what runs this test, or are covered in test_installs.
        case _:
            pytest.fail(f"No way to run {words}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, cityscapes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    miniatures.real_pairs(tmp_path / "data")
    (tmp_path / "configs").symlink_to(CONFIGS)
    (tmp_path / "data/cityscapes").symlink_to(cityscapes)
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "r18.pth")

    for language, code in re.findall(r"(?s)```(bash|python)\n(.*?)```", page.read_text()):
        if language == "bash":
            for line in code.replace("\\\n", "").splitlines():
                if words := shlex.split(line, comments=True):
                    run_command(words, "r18.pth", has_full_network=page.name == "README.md")
        elif name := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / name[1]).write_text(code)
        else:
            runpy.run_path(miniatures.write(tmp_path / "snippet.py", code))
    assert list(tmp_path.glob("*/**/report.html"))


def test_the_reference_names_every_command_and_its_options(capsys):
    reference = (REPO / "docs/commands.md").read_text()
    for name in main._COMMANDS:
        with pytest.raises(SystemExit):
            main.main([name, "-h"])
        options = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
        assert [part for part in (f"mmda {name}", *options) if part not in reference] == []


def test_each_methods_folder_has_a_readme_whose_recipe_and_links_exist():
    for folder in set(CONFIGS.glob("[a-z]*")):
        text = (folder / "README.md").read_text()
        assert (REPO / re.search(r"mim train mmda (\S+)", text)[1]).is_file()
        for page, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
            headings = re.findall(r"(?m)^#+ (.*)", (folder / page).read_text())
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], folder
