PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
INSTALLED := .venv/installed
ROOT_ENV ?= .venv/root
ONNXRUNTIME_ENV ?= .venv/onnxruntime
# cpu omits 3 GB of CUDA libraries. A login node has no GPU itself, but the nodes that it submits to may.
TORCH_BUILD ?= $(if $(shell command -v nvidia-smi || command -v sbatch),cuda,cpu)
# A package index that has the CPU build, if those of pip's configuration do not.
TORCH_INDEX ?=
CPU_TORCH := $(shell grep '^torch==' envs/requirements.txt)+cpu
REQUIREMENTS := --requirement envs/requirements.txt
# The pinned wheels require macOS 14, so an older system gets the newest releases that have wheels for it.
ifneq ($(filter 11.% 12.% 13.%,$(shell sw_vers -productVersion 2> /dev/null)),)
REQUIREMENTS := --prefer-binary --editable '.[catboost,dev,export,workflow]'
endif

.PHONY: install run figures test test-root test-onnxruntime test-slurm test-install lint bench docs

install: $(INSTALLED)

$(INSTALLED): envs/requirements.txt envs/cuda-constraints.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "unsculpt needs Python 3.11 or later; set PYTHON=")'
	$(PYTHON) -m venv .venv
# Only Linux has a separate CPU build. Unless TORCH_INDEX is set, the default build replaces a missing one.
ifeq ($(TORCH_BUILD) $(shell uname -s),cpu Linux)
	$(BIN)/python -m pip install --no-deps $(addprefix --index-url=,$(TORCH_INDEX)) '$(CPU_TORCH)' \
		$(if $(TORCH_INDEX),,|| echo 'Installing PyTorch with its CUDA libraries; see docs/installation.md')
endif
	$(BIN)/python -m pip install $(REQUIREMENTS)
	$(BIN)/python -m pip install --no-deps --editable .
	touch $@

run: install
	$(BIN)/unsculpt run --cores $(CORES) $(FLAGS)

figures: install
	$(BIN)/unsculpt run --redraw --cores $(CORES) $(FLAGS)

# The tests start over a hundred processes, which would each compile the package if bytecode writing is off.
test: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Needs micromamba, to fetch ROOT from conda-forge.
test-root: install
	test -d $(ROOT_ENV) || micromamba create --yes --prefix $(abspath $(ROOT_ENV)) --channel conda-forge \
		root_base cxx-compiler correctionlib onnxruntime-cpp
	ROOT_ENV=$(abspath $(ROOT_ENV)) $(BIN)/pytest tests/external/check_root.py

# Needs micromamba, because onnxruntime 1.10 has no wheel for Python 3.10 or later.
test-onnxruntime: install
	test -d $(ONNXRUNTIME_ENV) || micromamba create --yes --prefix $(abspath $(ONNXRUNTIME_ENV)) --channel conda-forge \
		python=3.9 pip
	$(ONNXRUNTIME_ENV)/bin/pip install --quiet onnxruntime==1.10.0 'numpy<1.24'
	ONNXRUNTIME_ENV=$(abspath $(ONNXRUNTIME_ENV)) $(BIN)/pytest tests/external/check_onnxruntime.py

# Needs root, to install Debian's SLURM and to run it in namespaces of its own.
test-slurm: install
	tests/external/with_slurm.sh $(BIN)/pytest tests/external/check_slurm.py -k 'not with_accounting'
	tests/external/with_slurm.sh --accounting $(BIN)/pytest tests/external/check_slurm.py -k with_accounting

# Needs the package index, and conda or micromamba.
test-install: install
	$(BIN)/pytest tests/external/check_platforms.py tests/external/check_install.py

docs: install
	$(BIN)/python docs/generate.py

bench: install
	$(BIN)/python -m pip install --no-deps --requirement envs/benchmarks.txt
	$(BIN)/python benchmarks/run.py $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
