PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup kernels java browser demo test-fast test test-all lint notebooks docs versions spark-3.5 spark-4.0 lowest connect airflow cluster faults peers bench accuracy lock

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "topiclib needs Python 3.11 or newer: install it, then run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --no-compile --requirement requirements.lock
	@$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib topiclib || true  # as pip would, but on all cores
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# After an edit. Otherwise each kernel that has changed is compiled at its first call.
kernels: setup
	$(BIN)/python -m topiclib.core.kernels.building topiclib/core/kernels/built

# Runs as a plain script, so a missing Java is reported before minutes of installing.
java:
	@$(PYTHON) -I topiclib/engines/spark/java.py

demo: java setup
	$(BIN)/topiclib simulate demo/site
	$(BIN)/topiclib run demo/site/logs --workspace demo/workspace --set engine=spark --set goals.pages=/about
	$(BIN)/topiclib recommend --workspace demo/workspace --pages /garden/compost --top 3
	$(BIN)/topiclib audience Garden --workspace demo/workspace --top 3

# The report is tested in Chromium. It is installed only for root, as in a container.
browser:
	@command -v chromium chromium-browser google-chrome >/dev/null || \
	  { [ "$$(id -u)" = 0 ] && apt-get -qq update && apt-get -qq install --no-install-recommends chromium >/dev/null; } || \
	  echo "Chromium is not installed, so the tests of the report in a browser are skipped."

# In process alone, with no Java and no browser.
test-fast: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not (slow or spark or long)'

test: java browser setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10 -m 'not slow'

test-all: java browser setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The copies with their output go to build/notebooks.
notebooks: java setup
	rm -rf build/notebooks && mkdir -p build && cp -r notebooks build/
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter execute --inplace build/notebooks/*.ipynb

docs: setup
	$(BIN)/python docs/settings.py

# The Spark tests, with a real spark-submit among them, on each kind of Spark that is supported.
versions: spark-3.5 spark-4.0 lowest connect

PYTEST := -m pytest --quiet --numprocesses 2 --dist loadfile

spark-3.5 spark-4.0: spark-%: java setup
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .venv-$@
	grep -v '^py\(spark\|4j\)==' requirements.lock | $(BIN)/uv pip install --quiet --python .venv-$@ --no-deps --requirement -
	$(BIN)/uv pip install --quiet --python .venv-$@ --compile-bytecode 'pyspark==$*.*' --editable .
	.venv-$@/bin/python $(PYTEST) -m 'spark and not slow'

# All tests, on the oldest release of each library that pyproject.toml allows. That MLflow needs two older ones.
lowest: java browser setup
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .venv-$@
	$(BIN)/uv pip install --quiet --python .venv-$@ --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python .venv-$@ --compile-bytecode duckdb flask-cors hatchling 'moto[s3]' playwright pytest-xdist \
	  'sqlalchemy<2.1' 'fastapi<0.120'
	.venv-$@/bin/python $(PYTEST) -m 'not slow'

connect: java setup
	$(BIN)/python $(PYTEST) --connect=new -m 'spark and not classic and not slow'

# Airflow has an environment of its own, since its Spark provider overwrites files of pyspark.
.venv-airflow/installed: tests/ops/airflow.lock
	$(PYTHON) -m venv --clear .venv-airflow
	.venv-airflow/bin/pip install --quiet --no-deps --requirement $<
	@touch $@

airflow: java setup .venv-airflow/installed
	$(BIN)/pytest --verbose tests/ops/check_airflow.py

cluster: java setup
	$(BIN)/pytest --verbose --capture no tests/ops/check_cluster.py

faults: java setup
	$(BIN)/pytest --verbose --capture no tests/ops/check_faults.py

peers: setup
	$(BIN)/pip install --quiet --no-deps --requirement benchmarks/peers.lock

# DATA is a folder with the real corpora, which benchmarks/README.md names.
bench: java peers
	$(BIN)/python -m benchmarks.race $(DATA)
	$(BIN)/python -m benchmarks.kernels
	for study in race hidden nightly auto; do $(BIN)/python -m benchmarks.meaning $$study $(DATA) || exit; done
	$(BIN)/python -m benchmarks.moving_topics text $(DATA)
	$(BIN)/python -m benchmarks.side_tables outcomes $(DATA)
	$(BIN)/python -m benchmarks.side_tables links $(DATA)
	for study in installed small large spark night; do $(BIN)/python -m benchmarks.ingestion $$study $(DATA)/blog-2016.log.gz || exit; done
	$(BIN)/python -m benchmarks.ingestion visitors
	$(BIN)/python -m benchmarks.scale sizes
	$(BIN)/python -m benchmarks.scale passes
	$(BIN)/python -m benchmarks.scale skew
	for kind in lda drift; do $(BIN)/python -m benchmarks.large commands $$kind --only-fit || exit; done
	$(BIN)/python -m benchmarks.large commands drift
	$(BIN)/python -m benchmarks.large recommend
	$(BIN)/python -m benchmarks.cost_model
	$(BIN)/python -m benchmarks.nightly history
	$(BIN)/python -m benchmarks.nightly dormant
	$(BIN)/python -m benchmarks.forecasts speed $(DATA)
	for study in audiences next-page; do $(BIN)/python -m benchmarks.actions $$study $(DATA) || exit; done
	$(BIN)/python -m benchmarks.actions served

accuracy: java peers
	$(BIN)/python -m benchmarks.robots simulated
	$(BIN)/python -m benchmarks.short_visits
	$(BIN)/python -m benchmarks.drift_recovery
	$(BIN)/python -m benchmarks.habits simulated
	$(BIN)/python -m benchmarks.overlap
	$(BIN)/python -m benchmarks.moves
	$(BIN)/python -m benchmarks.moving_topics simulated
	$(BIN)/python -m benchmarks.side_tables coverage
	$(BIN)/python -m benchmarks.against_nuts

LOCK := --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' --quiet

lock: setup
	$(BIN)/uv pip compile pyproject.toml --all-extras $(LOCK) --output-file requirements.lock
	$(BIN)/uv pip compile benchmarks/peers.in --constraint requirements.lock --excludes benchmarks/peers.excluded $(LOCK) --output-file benchmarks/peers.lock
	$(BIN)/uv pip compile tests/ops/airflow.in $(LOCK) --output-file tests/ops/airflow.lock
