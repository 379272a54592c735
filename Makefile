PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup java demo test lint bench lock

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "topiclib needs Python 3.11 or newer: install it, then run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# Runs as a plain script, so a missing Java is reported before minutes of installing.
java:
	@$(PYTHON) -I topiclib/spark/java.py

demo: java setup
	$(BIN)/topiclib simulate demo/site
	$(BIN)/topiclib run demo/site/logs --workspace demo/workspace --set model.topics=6 --set engine=spark

test: java setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: java setup
	$(BIN)/python benchmarks/short_visits.py
	$(BIN)/python benchmarks/drift_recovery.py

lock: setup
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --quiet --output-file requirements.lock
