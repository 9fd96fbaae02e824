PYTHON ?= python3
BIN := .venv/bin

UPSTREAM := .venv-upstream
UPSTREAM_TESTS ?= tests/test_compat.py tests/engine tests/detection tests/counting \
	--ignore=tests/detection/test_device.py --ignore=tests/engine/test_simulated_runs.py \
	$(addprefix tests/workflows/test_,stages.py stored.py resume.py processes.py)

.PHONY: install demo docs test test-upstream lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@# The stack asks for both OpenCV builds, which share one folder. The desktop one needs libGL, which servers lack.
	$(BIN)/python -c 'import cv2' 2>/dev/null || $(BIN)/python -m pip install --quiet --force-reinstall --no-deps \
		"$$($(BIN)/python -m pip freeze | grep '^opencv-python-headless==')"
	touch $@

demo: install
	$(BIN)/python -m mmda demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

test: lint docs
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

# The original OpenMMLab packages, with compiled ops and the torch that those were built for. This needs micromamba.
$(UPSTREAM)/installed:
	micromamba create --yes --quiet --prefix ./$(UPSTREAM) --channel conda-forge 'mmcv=2.1.0=cpu*' torchvision pip
	$(UPSTREAM)/bin/python -m pip install --quiet 'numpy<2' 'opencv-python<4.11' mmdet==3.3.0 mmpretrain==1.2.0 \
		openmim==0.3.9 filelock huggingface-hub imagecodecs jinja2 openpyxl safetensors tifffile timm tqdm \
		hypothesis pytest pytest-xdist
	touch $@

test-upstream: $(UPSTREAM)/installed
	$(UPSTREAM)/bin/python -m pip install --quiet --no-deps --force-reinstall .
	OMP_NUM_THREADS=1 $(UPSTREAM)/bin/pytest -q -n 2 --dist loadfile $(UPSTREAM_TESTS)
