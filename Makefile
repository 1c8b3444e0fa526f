# Written for GNU make 3.81, which macOS ships.

PYTHON = python3
VENV = .venv
EXTRAS =
DATA =
MODEL =
GPUS =
ARGS =
PARTS = 0 1 2 3 4 5 6 7
RUN = runs/latest
FROM =

comma := ,
ifeq ($(VENV),)
PY = $(PYTHON)
else
PY = $(VENV)/bin/python
READY = $(VENV)/.ready$(subst $(comma),-,$(if $(EXTRAS),-$(EXTRAS)))
READY_FOR_DEV = $(VENV)/.ready-dev-fast
READY_FOR_BENCH = $(VENV)/.ready-bench-dev-fast
endif
LAUNCH = sh scripts/launch/local.sh "$(PY)" "$(GPUS)"

# A file or folder of your own with such a name is used as it is, unless FROM is given.
NAMES = $(filter-out $(if $(FROM),,$(wildcard $(DATA))),meqsum mts-dialog aci-bench scitldr)
ifneq ($(and $(filter 1,$(words $(DATA))),$(filter $(NAMES),$(DATA))),)
FOLDER = data/$(DATA)
PREPARED = $(FOLDER)/val.json$(if $(filter meqsum,$(DATA)),,l)
else
FOLDER = $(DATA)
endif

# A default gives way to ARGS, since a command refuses an input that is named twice.
NAMED = $(subst =, ,$(ARGS))
TRAIN_DATA = $(or $(FOLDER),$(if $(filter --data --config,$(NAMED)),,data/sample))
RUN_FLAG = $(if $(and $(filter file,$(origin RUN)),$(filter --model,$(NAMED))),,--model "$(RUN)")

.PHONY: help setup train evaluate test test-install lint gpu-check gpu-bench bench

help:
	@echo 'make train         Fine-tune and print ROUGE.  DATA=NAME|FILE|FOLDER MODEL=NAME GPUS=N ARGS="--epochs 5"'
	@echo 'make evaluate      Score a run again.  RUN=runs/latest DATA=FOLDER|FILE GPUS=N ARGS="--beams 8"'
	@echo 'make setup         Only build .venv.  PYTHON=python3.12 EXTRAS=fast'
	@echo 'make test          Run the tests.'
	@echo 'make test-install  Install a wheel and a git URL into a clean environment, and train there.'
	@echo 'make lint          Run ruff, mypy and import-linter.'
	@echo 'make gpu-check     Check learning, precision and gradients on the GPUs here, offline.'
	@echo 'make gpu-bench     Run those checks (part 0) and the benchmarks for a GPU, offline.  PARTS="2 6"'
	@echo 'make bench         Time us and the stock trainer side by side.  ARGS=--help'
	@echo
	@echo 'DATA=meqsum, mts-dialog, aci-bench or scitldr downloads that data set, or reads FROM=PATH.'
	@echo 'An empty VENV= uses PYTHON as it is.'

setup: $(READY)

train: $(READY) $(PREPARED)
	@$(LAUNCH) -m summarize train $(if $(TRAIN_DATA),--data "$(TRAIN_DATA)") $(if $(MODEL),--model "$(MODEL)") $(ARGS)

evaluate: $(READY) $(PREPARED)
	@$(LAUNCH) -m summarize evaluate $(RUN_FLAG) $(if $(FOLDER),--data "$(FOLDER)") $(ARGS)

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

gpu-bench: $(READY) $(if $(filter 0,$(PARTS)),gpu-check)
	sh scripts/benchmarks/gpu.sh "$(PY)" "$(filter-out 0,$(PARTS))" $(ARGS)

bench: $(READY_FOR_BENCH) $(PREPARED)
	$(PY) -m scripts.benchmarks $(if $(FOLDER),--data "$(FOLDER)") $(ARGS)

data/meqsum/val.json data/mts-dialog/val.jsonl data/aci-bench/val.jsonl data/scitldr/val.jsonl: | $(READY)
	$(PY) -m summarize prepare $(notdir $(@D)) --out $(@D) $(if $(FROM),--from "$(FROM)")

ifneq ($(VENV),)
$(PY):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "summarize needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -f $(PY); exit 1; }

# One stamp for each choice of extras: .ready, .ready-dev and so on.
$(sort $(READY) $(READY_FOR_DEV) $(READY_FOR_BENCH)): pyproject.toml constraints.txt | $(PY)
	@echo 'Installing into $(VENV). The first time takes a few minutes.'
	$(PY) -m pip install --quiet -c constraints.txt -e ".$(if $(findstring .ready-,$@),[$(subst -,$(comma),$(subst $(VENV)/.ready-,,$@))])"
	@touch $@
endif
