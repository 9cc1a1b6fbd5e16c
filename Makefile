PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/crosslens samples .demo/pictures
	$(BIN)/crosslens index .demo/pictures .demo/demo
	$(BIN)/crosslens serve .demo/demo

test: .venv/installed
	@# With more threads, the OpenMP pools of the two workers spin against each other.
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# Tests run its client and its page, which need none of its many dependencies.
	$(BIN)/pip install --quiet --no-deps clip-retrieval==2.45.0
	touch $@
