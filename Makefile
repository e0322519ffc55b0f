PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup run test lint gpu-test bench gpu-bench gpu-bundle

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml scripts/install.sh
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	scripts/install.sh $(BIN)/python
	touch $@

run: setup
	$(BIN)/kbench run cases/skip_layernorm.yaml --preset smoke

# Workers write no bytecode, so each would compile again what only they import.
# A file stays in one process, because its tests share slow fixtures.
test: setup
	$(BIN)/python -m compileall -q harness backends benchmarks
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# One process: the tests would otherwise disturb each other's times.
gpu-test: setup
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')"
	$(BIN)/pytest -m gpu

bench: setup
	$(BIN)/python -m benchmarks

gpu-bench: setup
	$(BIN)/python -m benchmarks.gpu

gpu-bundle: setup
	$(BIN)/python scripts/gpu_bundle.py $(BUNDLE_OPTIONS)

-include nightly.mk docker/images.mk
