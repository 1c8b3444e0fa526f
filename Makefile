# Written for GNU make 3.81, which macOS ships.

PYTHON = python3
VENV = .venv
EXTRAS =
DATA =
MODEL =
GPUS =
ARGS =
RUN = runs/latest
WORKBOOK =

comma := ,
ifeq ($(VENV),)
PY = $(PYTHON)
else
PY = $(VENV)/bin/python
READY = $(VENV)/.ready$(subst $(comma),-,$(if $(EXTRAS),-$(EXTRAS)))
READY_FOR_DEV = $(VENV)/.ready-dev-fast
endif
LAUNCH = sh scripts/launch/local.sh "$(PY)" "$(GPUS)"

ifeq ($(DATA),meqsum)
FOLDER = data/meqsum
PREPARED = data/meqsum/val.json
else
FOLDER = $(DATA)
endif

.PHONY: help setup train evaluate test test-install lint gpu-check bench

help:
	@echo 'make train         Fine-tune and print ROUGE.  DATA=meqsum|FILE|FOLDER MODEL=NAME GPUS=N ARGS="--epochs 5"'
	@echo 'make evaluate      Score a run again.  RUN=runs/latest DATA=FOLDER|FILE GPUS=N ARGS="--beams 8"'
	@echo 'make setup         Only build .venv.  PYTHON=python3.12 EXTRAS=fast'
	@echo 'make test          Run the tests.'
	@echo 'make test-install  Install a wheel and a git URL into a clean environment, and train there.'
	@echo 'make lint          Run ruff, mypy and import-linter.'
	@echo 'make gpu-check     Check learning, precision and gradients on the GPUs here, offline.'
	@echo 'make bench         Time us and the stock trainer side by side.  ARGS=--help'
	@echo
	@echo 'DATA=meqsum downloads MeQSum, or reads WORKBOOK=FILE. An empty VENV= uses PYTHON as it is.'

setup: $(READY)

train: $(READY) $(PREPARED)
	@$(LAUNCH) -m summarize train --data "$(or $(FOLDER),data/sample)" $(if $(MODEL),--model "$(MODEL)") $(ARGS)

evaluate: $(READY) $(PREPARED)
	@$(LAUNCH) -m summarize evaluate --model "$(RUN)" $(if $(FOLDER),--data "$(FOLDER)") $(ARGS)

test: $(READY_FOR_DEV)
	$(PY) -m pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not install" $(ARGS)

test-install: $(READY_FOR_DEV)
	$(PY) -m pytest -m install $(ARGS)

lint: $(READY_FOR_DEV)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(PY) -c 'from importlinter.cli import lint_imports; raise SystemExit(lint_imports())'

gpu-check: $(READY)
	@$(LAUNCH) -m summarize smoke --device cuda
	$(PY) -m torch.distributed.run --standalone --nproc-per-node $(or $(GPUS),gpu) scripts/check_gradients.py --device cuda

bench: $(READY_FOR_DEV) $(PREPARED)
	$(PY) -m scripts.benchmarks $(if $(FOLDER),--data "$(FOLDER)") $(ARGS)

data/meqsum/val.json: | $(READY)
	$(PY) -m summarize prepare meqsum --out data/meqsum $(if $(WORKBOOK),--from "$(WORKBOOK)")

ifneq ($(VENV),)
$(PY):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "summarize needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -f $(PY); exit 1; }

# One stamp for each choice of extras: .ready, .ready-dev and so on.
$(sort $(READY) $(READY_FOR_DEV)): pyproject.toml constraints.txt | $(PY)
	@echo 'Installing into $(VENV). The first time takes a few minutes.'
	$(PY) -m pip install --quiet -c constraints.txt -e ".$(if $(findstring .ready-,$@),[$(subst -,$(comma),$(subst $(VENV)/.ready-,,$@))])"
	@touch $@
endif
