PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ENGINES ?= sglang llama_cpp vllm mlx serve
ENGINES_HOME ?= $(HOME)/.cache/fsm_guide_engines
OLDEST_PYTHON ?= 3.10
NEWEST_PYTHON ?= 3.15
SPREAD := --numprocesses auto --maxprocesses 4
READY := $(VENV)/.installed

.PHONY: bench bench-quick demo kernels test test-quick test-bounds test-versions test-engines lint format clean

demo: $(READY)
	$(BIN)/python examples/demo.py

test: kernels $(VENV)/.peers
	$(BIN)/python -m pytest $(SPREAD)

test-quick: kernels $(VENV)/.peers
	$(BIN)/python -m pytest $(SPREAD) -m "not model"

# Without bounds checks, a stray read goes unseen.
test-bounds: $(READY)
	NUMBA_BOUNDSCHECK=1 $(BIN)/fsm-guide warm-up
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest $(SPREAD) -m "not model" tests/masks tests/runtime \
		tests/storage/test_index_file.py tests/regex/test_char_dfa.py tests/workers/test_bundles.py

test-versions: $(READY)
	UV=$(BIN)/uv sh tests/versions.sh $(OLDEST_PYTHON) lowest-direct
	UV=$(BIN)/uv sh tests/versions.sh $(NEWEST_PYTHON) highest

kernels: $(READY)
	$(BIN)/fsm-guide warm-up

test-engines:
	@failed=; for engine in $(ENGINES); do \
		PYTHON=$(PYTHON) sh tests/engines/install.sh $$engine "$(abspath $(ENGINES_HOME))" && \
		sh tests/engines/run.sh $$engine "$(abspath $(ENGINES_HOME))" $(ARGS) || failed="$$failed $$engine"; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; false; }

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

bench-quick: $(READY)
	$(BIN)/python -m benchmarks main --engines llguidance --results benchmarks/results/quick $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and \
		"Python 3.10 or later is needed. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing the pinned packages into $(VENV). The first time, this takes a few minutes."
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# A peer that has no wheel for this machine is left out, and the report lists it as missing.
$(VENV)/.peers: $(READY) benchmarks/requirements.txt
	@complete=yes; for peer in $$(grep -v '^#' benchmarks/requirements.txt); do \
		$(BIN)/python -m pip install --quiet --no-deps --only-binary :all: $$peer || complete=; \
	done; [ -z "$$complete" ] || touch $@
