import pytest
from building import FOG_CCTF, stage_config
from miniatures import CONFIGS, real_pairs

from mmda.data.datasets import BoxedImages
from mmda.engine.config import overlay, read_config, resolve
from mmda.engine.plan import plan_stages
from mmda.errors import InputError


def test_references_are_replaced_with_their_own_keys_on_top():
    top = dict(size=3, a=dict(x=dict(_use_="size"), y=1), off=None)
    value = [dict(_use_="a", y=2), dict(_use_="a.y"), dict(_use_="off", z=1)]
    assert resolve(value, top) == [dict(x=3, y=2), 1, None]
    with pytest.raises(InputError, match=r"'a\.z'"):
        resolve(dict(_use_="a.z"), top)


def test_overlays_merge_dicts_and_replace_the_rest():
    base = dict(a=dict(x=1, y=2), b=[1], c=None, d=dict(x=1))
    changes = dict(a=dict(y=None), b=[2], c=dict(x=1), d=dict(_delete_=True, y=1))
    assert overlay(base, changes) == dict(a=dict(x=1, y=None), b=[2], c=dict(x=1), d=dict(y=1))
    assert base["a"] == dict(x=1, y=2)


def test_the_class_count_follows_the_source(fog):
    assert stage_config(FOG_CCTF, fog).model.detector.roi_head.bbox_head.num_classes == 3


def test_the_mean_teacher_can_share_the_source_only_burn_in(tmp_path):
    real_pairs(tmp_path)
    options = dict(data_root=str(tmp_path / "blood"), work_dir="unused")
    recipes = [next(CONFIGS.glob(f"{method}/*pbc2bccd.py")) for method in ("source_only", "mean_teacher", "cctf")]
    plain, teacher, cctf = (plan_stages(read_config(recipe, options))[0].fingerprint for recipe in recipes)
    assert plain == teacher != cctf


def test_a_fingerprint_reads_the_labels_whether_or_not_they_are_serialised(fog, monkeypatch):
    cfg = read_config(FOG_CCTF, dict(data_root=str(fog), work_dir="unused"))
    listed, keep = plan_stages(cfg)[0].fingerprint, BoxedImages.filter_data
    monkeypatch.setattr(
        BoxedImages, "filter_data", lambda images: setattr(images, "serialize_data", True) or keep(images)
    )
    assert plan_stages(cfg)[0].fingerprint == listed


@pytest.mark.parametrize("wrapper", ["ConcatDataset", "RepeatDataset"])
def test_a_fingerprint_reads_the_labels_inside_wrappers(wrapper, tmp_path):
    real_pairs(tmp_path)
    table, fingerprints = tmp_path / "blood/raabin/counts_train.csv", set()
    cfg = read_config(CONFIGS / "source_only/source-only_r18_raabin2bccd.py", dict(work_dir="unused", k=2))
    inner = dict(type="mmda.CountedImages", path=str(table))
    wrapped = dict(datasets=[inner]) if wrapper == "ConcatDataset" else dict(dataset=inner, times=2)
    cfg.data_root = str(tmp_path / "blood")
    cfg.stages.pretrain.train_dataloader = dict(dataset=dict(wrapped, type=wrapper))
    for _ in range(2):
        fingerprints.add(plan_stages(cfg)[0].fingerprint)
        table.write_text(table.read_text().strip() + "1\n")
    assert len(fingerprints) == 2


def test_burn_in_has_no_target_views_or_objectives(fog):
    burn_in = stage_config(FOG_CCTF, fog, stage=0)
    assert burn_in.model.objectives is None
    assert [name for name, view in burn_in.model.views.items() if view] == ["sup"]
