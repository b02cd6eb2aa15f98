PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test docs site serve notebooks lint install

demo: install
	$(BIN)/pinn solve problems/burgers.py --tol 1e-4 --output burgers.png

test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile -m 'not docs'

docs: site
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 tests/test_docs.py

site: install
	$(BIN)/mkdocs build --strict

serve: install
	$(BIN)/mkdocs serve

notebooks: install
	$(BIN)/python notebooks/run.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# Debian's Python may lack ensurepip, so say what to do when the environment cannot be made.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv || (echo "Install Python 3.11+ with its venv module, or set PYTHON=."; false)
	$(BIN)/python -m pip install --quiet --editable '.[dev,docs]'
	touch $@
