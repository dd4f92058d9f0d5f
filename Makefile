PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
ENVS = .envs
CONDA_PYTHON ?= 3.14
UV = $(BIN)/uv --quiet

# Tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.DELETE_ON_ERROR:
.PHONY: serve test test-quick test-installed test-conda test-floors test-image wheel lint docs bench soak

# make serve [DATA=folder] [ARGS="--port 8001"]
serve: $(VENV)/.serve
	$(BIN)/hicserve serve $(if $(DATA),"$(DATA)",--demo) $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

QUICK = wire transforms genome/test_regions.py tables/test_layouts.py tables/test_region_files.py \
	app/planning/test_requests.py app/planning/test_wrong_scales.py workers/steps/test_invariants.py \
	workers/steps/test_targets.py training/test_samplers.py training/test_footprint.py

test-quick:
	$(MAKE) test ARGS="$(addprefix tests/,$(QUICK))"

# A short tour of the wheel on other Pythons. Add -j2 to run them side by side.
test-installed: test-conda test-floors

test-conda test-floors: test-%: $(ENVS)/%/pins.txt wheel
	$(UV) pip install --python $(ENVS)/$* --reinstall-package hicserve $(ENVS)/wheel/*.whl \
		--constraints $(ENVS)/$*/pins.txt
	env -u PYTHONPATH $(ENVS)/$*/bin/python tests/end_to_end.py

# With Docker if its engine runs. Else, as root, with Debian's buildah and debootstrap.
test-image: $(VENV)/.dev
	$(BIN)/python -m tests.image

wheel: $(VENV)/.dev
	rm -rf $(ENVS)/wheel
	$(UV) build --out-dir $(ENVS)/wheel

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site, at build/site/index.html. A broken link or anchor fails it.
SITE ?= build/site
docs: $(VENV)/.dev
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs/site . $(SITE)

# make bench [ARGS=all]
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

$(VENV)/.serve: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev,remote,dask,zarr]"
	touch $@ $(VENV)/.serve

$(ENVS)/conda/pins.txt: Makefile
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge python=$(CONDA_PYTHON)
	echo "# The newest of everything." > $@

# The oldest Python, and the oldest version of each dependency, that pyproject.toml allows.
$(ENVS)/floors/pins.txt: pyproject.toml | $(VENV)/.dev
	$(UV) venv --clear --python $$($(BIN)/python tests/floors.py python) $(@D)
	$(BIN)/python tests/floors.py > $@
