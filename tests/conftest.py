import gc

import miniatures
import numpy as np
import pytest
import torch
from hypothesis import settings
from mmengine.registry import init_default_scope

import mmda  # noqa: F401
from mmda.data.synthetic.cells import write_cells
from mmda.data.synthetic.fog import write_scenes

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slow files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "workflows")


@pytest.fixture(autouse=True)
def fresh_state():
    init_default_scope("mmda")
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def fog(tmp_path_factory):
    root = tmp_path_factory.mktemp("fog")
    write_scenes(root, train=6, test=4)
    return root


@pytest.fixture(scope="session")
def cityscapes(tmp_path_factory):
    return miniatures.cityscapes(tmp_path_factory.mktemp("cityscapes"))


@pytest.fixture
def shared_data():
    """Real images, which the project does not ship."""
    folder = miniatures.REPO.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no real sample data in {folder}")
    return folder


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    root = tmp_path_factory.mktemp("cells")
    for domain in ("S", "T3"):
        write_cells(root, domain, images=20)
    return root


def pytest_runtest_logstart():
    """Every stage ends with a full garbage collection, which would otherwise go through all imported modules again."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # Compiled extensions report what is still alive at exit as leaks.
