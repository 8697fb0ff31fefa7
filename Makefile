# Each target sets up what it needs. PYTHON must be 3.12 or later.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.14; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
BIN := $(CURDIR)/.venv/bin
RUN := PATH="$(BIN):$$PATH"
# One thread a process: the tests already keep every core busy.
TEST := $(RUN) OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MPLBACKEND=Agg
QUARTO := $(if $(shell command -v quarto),,micromamba run -p $(CURDIR)/.tools/quarto)

.PHONY: setup demo test test-slow test-site test-frameworks test-lowest lint export check-generated outputs docs quarto

setup: .venv/ready

.venv/ready: requirements-dev.txt settings.ini
	@test -n "$(PYTHON)" || { echo "bayesselect needs Python 3.12 or later. Run make PYTHON=/path/to/python."; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements-dev.txt
	@# This kind of editable install lets the notebooks import their examples from test_support/.
	$(BIN)/uv pip install --quiet --python $(BIN)/python --config-setting editable_mode=compat -e .
	touch $@

demo: setup
	$(RUN) python examples/demo.py

test: setup
	$(TEST) pytest -q -n 2 --dist worksteal -m "not slow and not site"

test-slow: setup
	$(TEST) pytest -q -n 2 --dist worksteal -m slow

test-site: docs
	$(TEST) pytest -q -n 2 -m site tests/test_site.py

# The libraries whose models permutation importance takes, in environments of their own.
PYTHON312 ?= $(firstword $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.12*/bin/python) 3.12)
.venv-frameworks/ready: requirements-frameworks.txt requirements-frameworks-common.txt .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(PYTHON312) .venv-frameworks
	$(BIN)/uv pip install --quiet --python .venv-frameworks/bin/python -r requirements-frameworks.txt
	touch $@

# PyTorch comes from conda-forge, whose CPU build is 200 MB. PyPI's brings gigabytes of CUDA on Linux.
.venv-torch/ready: requirements-frameworks-common.txt .venv/ready
	@command -v micromamba >/dev/null || { echo "The PyTorch tests need micromamba to install it."; exit 1; }
	rm -rf .venv-torch
	micromamba create --yes --quiet -p $(CURDIR)/.venv-torch -c conda-forge python=3.12 pytorch-cpu nomkl
	$(BIN)/uv pip install --quiet --python .venv-torch/bin/python -r requirements-frameworks-common.txt
	touch $@

test-frameworks: .venv-frameworks/ready .venv-torch/ready
	$(TEST) .venv-frameworks/bin/python -m pytest -q tests/frameworks --ignore tests/frameworks/test_torch.py
	$(TEST) .venv-torch/bin/python -m pytest -q tests/frameworks/test_torch.py

# Each method once, on the oldest Python and the oldest release of each dependency that settings.ini allows.
test-lowest: setup
	$(BIN)/uv venv --quiet --clear --python $(PYTHON312) .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest/bin/python --resolution lowest-direct -r pyproject.toml
	$(TEST) PYTHONPATH="$(CURDIR)" .venv-lowest/bin/python tests/every_method.py

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

export: setup
	$(RUN) nbdev-clean
	$(RUN) nbdev-export
	find bayesselect -name '*.nb[ic]' -delete  # numba's cache misses a change to a kernel in another module

check-generated: docs
	$(RUN) $(QUARTO) bash .ci/check-generated

# Run every notebook again and store what it shows.
outputs: setup
	$(RUN) nbdev-test --save --n-workers 1
	$(RUN) nbdev-clean

docs: setup quarto
	$(RUN) $(QUARTO) nbdev-docs
	@# Quarto adds jQuery and RequireJS from the network to any page with a table. We use neither.
	find _docs -name '*.html' -exec perl -pi -e 's#<script[^>]*(/npm/(jquery|requirejs)[^>]*>|>define\(.jquery.*?)</script>##g' {} +
	$(RUN) $(QUARTO) nbdev-readme

quarto:
	@command -v quarto >/dev/null || test -x .tools/quarto/bin/quarto || { \
		command -v micromamba >/dev/null || { echo "The site needs Quarto, or micromamba to install it."; exit 1; }; \
		micromamba create --yes --quiet -p $(CURDIR)/.tools/quarto -c conda-forge quarto; }
