# Every target sets up .venv first. It needs Python 3.11 or newer: make PYTHON=python3.12 demo
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test lint lock

install: $(READY)

demo: $(READY)
	$(BIN)/graphdecant demo

test: $(READY)
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what pyproject.toml needs. Existing pins stay: delete a line to upgrade that package.
# torch's CUDA libraries differ by platform and torch pins them itself, so they are left out.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet --no-compile --constraint requirements.lock \
		$$(grep ^torch== requirements.lock) ".[dev]"
	build/lock/bin/pip freeze --all --exclude graphdecant --exclude pip > build/frozen
	sed -E -e 's/\+.*//' -e '/^(nvidia-|cuda-|triton=)/d' build/frozen > requirements.lock

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "graphdecant needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
