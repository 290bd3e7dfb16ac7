# `make run` and `make test` set everything up in .venv. Both rebuild only what has changed.

PYTHON ?= python3
VENV ?= .venv
# The tests compare the best kernels with the portable ones, which a first `make run` need not wait for.
INSTRUCTION_SETS ?= best$(if $(filter %.test,$@)$(realpath $(VENV)/.test),$(COMMA)portable)
COMMA := ,
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# An editable install rebuilds the kernels on import, so it needs the build tools in the same environment.
INSTALL = $(BIN)/pip install --quiet --no-compile --no-build-isolation \
	-Csetup-args=-Dinstruction_sets=$(INSTRUCTION_SETS) --editable

# It saves no bytecode either, so each process would compile all of armpy.
BYTECODE = @$(BIN)/python -m compileall -q armpy

.PHONY: run test bytecode check benchmark clean

run: $(VENV)/.run $(if $(filter %.onnx %.ONNX,$(MODEL)),$(VENV)/.onnx)
	$(BYTECODE)
	$(BIN)/armpy run $(if $(MODEL),"$(MODEL)") $(if $(INPUT),"$(INPUT)") $(ARGS)

test: $(VENV)/.test
	$(BYTECODE)
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

bytecode:
	$(BYTECODE)

# import-linter has to see the source tree itself, which the editable install hides.
check: $(VENV)/.check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find armpy -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	MESONPY_EDITABLE_SKIP=$(wildcard $(CURDIR)/build/cp3*) $(BIN)/lint-imports

benchmark: $(VENV)/.benchmark
	$(BIN)/python benchmarks/models.py $(ARGS)

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet meson-python ninja Cython
	$(INSTALL) .
	touch $@

$(VENV)/.%: $(VENV)/.run
	$(INSTALL) ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) build
