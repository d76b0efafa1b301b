PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test quick app lint api notebooks

demo: .venv/installed  ## train on the stock sample; write futures, synthetic prices and a report to demo/
	$(BIN)/lab demo

# One process a core, and one thread a process. A notebook's cells must stay in one process.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test: lint
	$(PYTEST) --nbval

quick: .venv/installed  ## the tests that train little and start no browser or notebook
	$(BIN)/ruff check
	$(PYTEST) tests/tables tests/clouds tests/datasets tests/test_project.py \
		tests/paths/test_epcfd.py tests/paths/test_kernel.py \
		tests/causal/test_bank.py tests/causal/test_parts.py

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

app: .venv/installed  ## the live dashboard
	$(BIN)/panel serve apps/flows.py --address localhost --show

api: .venv/installed  ## write docs/api.md from the code
	$(BIN)/python tools/api_reference.py

notebooks: .venv/installed  ## rerun the notebooks in place; needs Chromium
	$(BIN)/python tools/refresh_notebooks.py

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
