# Each target creates .venv when it is missing. Choose its Python with `make test PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
SUPPORTED := import sys; (3, 11) <= sys.version_info[:2] <= (3, 14) or sys.exit(1)
# Runs a command, and shows its output only if it fails.
quietly = output=$$($(1) 2>&1) || { printf '%s\n' "$$output" >&2; exit 1; }

# Otherwise each process that a test starts compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-servers test-vllm test-gpu lint install

demo: $(INSTALLED)
	@$(BIN)/python -m guardlab task=scan task.budget=900 parts=response logger=none hydra.run.dir=outputs/demo $(ARGS)

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Tests that start several real processes, or install a package.
test-slow: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

# These two install real engines into .servers. They fail, and never skip, if that is not possible.
# test-servers also needs Chromium, on PATH or in GUARDLAB_CHROMIUM, and pdflatex, booktabs and pdftotext.
test-servers: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m server tests/servers $(ARGS)

test-vllm: $(INSTALLED)
	$(BIN)/python -c 'from tools.vllm_server import python; python()'
	OMP_NUM_THREADS=1 "$${GUARDLAB_SERVERS:-.servers}/vllm/bin/python" -m pytest -m vllm tests/servers/test_vllm.py $(ARGS)

# It needs a GPU, and fails without one. Choose steps with `make test-gpu ARGS="precision lora"`.
test-gpu: $(INSTALLED)
	$(BIN)/python -m tools.gpu_check $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing guardlab into $(VENV). This may take some minutes."
	@$(call quietly,$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]')
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c '$(SUPPORTED)' 2>/dev/null || { \
	  echo "guardlab needs Python 3.11 to 3.14, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)." >&2; \
	  echo "Name a supported one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 2; }
	@$(call quietly,$(PYTHON) -m venv $(VENV))
