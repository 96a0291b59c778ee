PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile

# Each worker takes whole files, so that two seldom compile the same kernel at once.
PYTEST := -m pytest -q -n 2 --dist loadfile
# Packages are installed without bytecode, so their first import must be free to save it.
unexport PYTHONDONTWRITEBYTECODE

OLDEST := build/oldest
OLDEST_TESTS := $(addprefix tests/,cli/test_files.py engines/test_switches.py \
	inference/test_bias_variance.py inference/test_large_samples.py inputs/test_staging.py \
	metrics/test_bad_input.py metrics/test_values.py tuning/test_scorers.py)
KERNEL_TESTS := $(addprefix tests/,engines/test_fast_paths.py evaluation/test_per_key.py \
	inference/test_bootstrap.py inputs/test_logits_and_shapes.py states)

.PHONY: demo test test-all test-oldest lint bench bench-gpu simulate docs

demo: $(VENV)/.product
	$(BIN)/python -m benchmarks.demo

test: $(VENV)/.test
	$(BIN)/python $(PYTEST)

# Every case of the slow grids, and bounds checks on the kernels that test-oldest does not reach.
test-all: $(VENV)/.test
	$(BIN)/python $(PYTEST) --every-case
	NUMBA_BOUNDSCHECK=1 $(BIN)/python $(PYTEST) -m "not processes" $(KERNEL_TESTS)

# On the oldest libraries that we allow, with each index of a kernel checked. The stored scorers
# were pickled by a later scikit-learn.
test-oldest: $(OLDEST)/.done
	NUMBA_BOUNDSCHECK=1 $(OLDEST)/bin/python $(PYTEST) -m "not processes" $(OLDEST_TESTS) \
		-W ignore::DeprecationWarning -k "not thread_count and not stored_scorers"

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Takes about forty minutes, and needs an otherwise idle machine.
bench: $(VENV)/.peers
	mkdir -p build
	$(BIN)/pytest -q -W ignore benchmarks/bench_jobs.py --benchmark-json build/bench.json --benchmark-quiet
	$(BIN)/python -m benchmarks.pages build/bench.json
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.threads

# Needs a CUDA build of PyTorch.
bench-gpu: $(VENV)/.peers
	$(BIN)/python -m benchmarks.gpu docs/benchmarks-gpu.md

simulate: $(VENV)/.product
	$(BIN)/python -m benchmarks.simulations

# The API reference, the notebooks' outputs and the README's picture.
docs: $(VENV)/.test demo
	$(BIN)/python -m docs.build

$(VENV)/.product: pyproject.toml
	@echo "Installing fastmetrics and what it needs into $(VENV). This takes about a minute, once."
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) "pip>=25.1"
	@$(INSTALL) --editable ".[report,dask]"
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.torch $(VENV)/.peers: $(VENV)/.%: $(VENV)/.product
	@echo "Installing the group $* into $(VENV)."
	@$(INSTALL) --group $*
	@touch $@

$(OLDEST)/.done: pyproject.toml
	@echo "Installing the oldest libraries into $(OLDEST)."
	@$(PYTHON) -m venv $(OLDEST)
	@$(OLDEST)/bin/python -m pip install --quiet "pip>=25.1"
	@$(OLDEST)/bin/python -m pip install --quiet --no-compile --group oldest --editable ".[report,dask]"
	@touch $@
