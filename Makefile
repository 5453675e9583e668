# Each goal sets up .venv first, so only Python 3.11 or later and make are needed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint schemas clean

demo: .venv/.installed
	$(BIN)/isamine demo

test: .venv/.installed
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run this after changing a record or a target file's settings.
schemas: .venv/.installed
	for name in report isa target review diff; do $(BIN)/isamine schema $$name > docs/schemas/$$name.json; done

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv isamine-demo
