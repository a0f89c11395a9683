# Each target installs what it needs into $(VENV). `make` alone lists the targets.

PYTHON ?= python3
VENV ?= .venv
BASE ?= HEAD~1
NEW ?= HEAD
# A regression is a time or a peak of memory that grew by more than this factor.
FACTOR ?= 1.2
# The processor levels whose kernels a wheel carries.
LEVELS ?= all

BIN := $(VENV)/bin
ASV := $(BIN)/asv
OLDEST := $(VENV)/oldest

# What `$(VENV)/has-NAME` installs.
needs-demo := -e '.[plot]' pandas
needs-test := -e '.[test]'
needs-engines := -e '.[test]' pyspark 'psycopg[binary]'
needs-lint := -e '.[all]' 'ruff~=0.17.8' 'mypy~=2.5.0' 'import-linter~=2.18'
needs-bench := -e '.[bench]' ipython
# adelie pins NumPy 1, but runs on 2. Where it cannot be installed, the race shows it as missing.
needs-adelie := --no-deps adelie
needs-asv := -e '.[cli]' asv virtualenv scikit-learn pandas
needs-build := -e . build

# Work stealing starts each process on a different part of the suite, so they compile different kernels and
# find the rest in the shared cache. The processes fill the cores, so idle threads must sleep, not spin.
PARALLEL := --numprocesses logical --maxprocesses 4 --dist worksteal
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest

# What runs under emulation: each kind of route against its naive twin, the reference fits, model files and threads.
ROUTES := byte-quads manhattan-bytes floats projection-quads in-place tree direct bits
EMULATED := $(ROUTES:%='tests/neighbors/search/test_routes.py::test_a_route_never_discards_a_true_neighbor[%]') \
	tests/neighbors/search/test_storage.py::test_sparse_rows_with_common_and_rare_columns \
	tests/linear/logistic/test_reference.py tests/io/test_model_file.py tests/kernels/test_threads.py

.PHONY: help demo test test-portable test-engines test-oldest test-old-pyarrow test-arm test-windows lint wheel check-wheel check-install bench bench-quick compare report clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F '|' '{ printf "make %-14s %s\n", $$1, $$2 }'

demo: $(VENV)/has-demo ## kNN on iris, a logistic table, and a million predictions
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test ## the tests; ARGS='tests/linear -x' goes to pytest
	$(PYTEST) -q $(PARALLEL) $(ARGS)

test-portable: $(VENV)/has-test ## the kernels again, compiled for a generic processor and with every index checked
	$(PYTEST) -q $(PARALLEL) tests/portable $(ARGS)

test-engines: $(VENV)/has-engines ## the tests that need PostgreSQL and Spark, which it installs and starts
	bash .ci/install-servers $(VENV)
	PATH="$(abspath $(VENV))/servers/bin:$$PATH" $(PYTEST) -q tests/engines/services $(ARGS)

test-oldest: $(VENV)/oldest.txt ## the tests on the oldest release allowed of each dependency and extra; needs Python 3.11 or 3.12
	$(MAKE) test VENV=$(OLDEST) PIP_OPTIONS='--constraint $< --only-binary numba,numpy,scipy'

test-old-pyarrow: $(VENV)/has-test ## the tests of reading tables, on the oldest pyarrow allowed; needs Python 3.11 or 3.12
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(VENV)/old-pyarrow \
		$$(grep -o 'pyarrow>=[0-9.]*' pyproject.toml | head -1 | sed 's/>=/==/')
	PYTHONPATH="$(abspath $(VENV))/old-pyarrow" $(PYTEST) -q $(PARALLEL) tests/cli/test_parts.py tests/cli/test_variants.py \
		tests/cli/test_rows_and_levels.py tests/data/test_column_types.py

test-arm: $(BIN)/pip ## part of the tests on 64-bit Arm, under QEMU
	bash .ci/emulate arm $(VENV) -q $(or $(ARGS),$(EMULATED))

test-windows: $(BIN)/pip ## part of the tests on Windows, under Wine
	bash .ci/emulate windows $(VENV) -q $(or $(ARGS),$(EMULATED) tests/cli/test_fit.py tests/cli/test_predict.py)

wheel: $(VENV)/has-build ## write to dist/ a wheel with compiled kernels; LEVELS='avx2 avx512' limits them
	NUMBA_CACHE_DIR="$(CURDIR)/build/kernels" $(BIN)/python .ci/build_wheel.py dist $(LEVELS)

check-wheel: $(VENV)/has-build $(VENV)/has-test ## build a wheel of one level, and see that it compiles nothing
	NUMBA_CACHE_DIR="$(CURDIR)/build/kernels" $(BIN)/python .ci/build_wheel.py build/checked lowest
	FASTCLF_WHEEL=$$(ls -t build/checked/*.whl | head -1) $(PYTEST) -q $(PARALLEL) tests/test_wheel.py

lint: $(VENV)/has-lint ## ruff, mypy, and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-install: $(VENV)/has-build ## install a wheel, then the last commit by its git URL, and use each
	bash .ci/check-install $(BIN)/python

bench: $(VENV)/has-bench ## race the peers, and write the table and chart of docs/performance.md
	-$(MAKE) $(VENV)/has-adelie
	$(BIN)/python -m benchmarks.race --write $(ARGS)

bench-quick: $(VENV)/has-asv ## run the asv suite once at small sizes, to see that it works
	$(ASV) machine --yes > /dev/null
	FASTCLF_BENCH_SCALE=0.01 $(ASV) run --python=same --quick --show-stderr \
		$(or $(ARGS),--bench '\.time_|WarmStart|l2-16')

compare: $(VENV)/has-asv ## fail if commit NEW (HEAD) is slower or larger than BASE (HEAD~1)
	$(ASV) machine --yes > /dev/null
	NUMBA_CACHE_DIR="$(CURDIR)/.asv/kernels" $(ASV) continuous --factor $(FACTOR) --interleave-rounds --show-stderr \
		$(or $(ARGS),--bench '\.time_|\.peakmem_') $(BASE) $(NEW)

report: $(VENV)/has-bench ## record the asv suite for this commit, and publish all records as HTML
	$(ASV) machine --yes > /dev/null
	$(ASV) run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr $(ARGS)
	$(ASV) publish
	@echo "To read it: $(ASV) preview --browser"

clean: ## remove the environment, build outputs and compiled kernels; asv's records stay
	rm -rf .venv .asv/env .asv/html .asv/kernels build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache kernels/__pycache__

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "fastclf needs Python 3.11 or later. Name one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml Makefile | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_OPTIONS) $(needs-$*)
	@touch $@

$(VENV)/oldest.txt: pyproject.toml | $(BIN)/pip
	$(BIN)/python .ci/floors.py > $@
