# Each target installs what it needs into a directory of this checkout. Only Python 3.14 or later and
# make are assumed.

# Resolved from the root directory, so that a version manager does not enforce .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
UV := .tools/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode
DEV := .venv/bin
# The tests run in parallel already, so more BLAS threads would oversubscribe the cores.
PYTEST := OPENBLAS_NUM_THREADS=1 $(DEV)/pytest --numprocesses auto --dist worksteal

.PHONY: demo test lint bench docs notebooks clean

demo: .venv-demo/ready
	@.venv-demo/bin/bl demo

test: .venv/ready
	$(PYTEST) $(ARGS)

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

bench: .venv/ready
	$(INSTALL) --python .venv --group specialists
	$(DEV)/python -m benchmarks $(ARGS)

docs: .venv/ready
	$(INSTALL) --python .venv --group docs
	$(DEV)/zensical build --clean --strict

notebooks: .venv/ready
	$(INSTALL) --python .venv --group notebooks
	$(DEV)/jupyter lab examples/notebooks

clean:
	rm -rf .tools .venv .venv-* dist site

$(UV):
	"$(PYTHON)" -m venv .tools
	.tools/bin/python -m pip install --quiet uv

.venv-demo/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python "$(PYTHON)" .venv-demo
	$(INSTALL) --python .venv-demo --editable .
	@touch $@

# The peers have no build for Python 3.15. uv finds or fetches 3.14; where it cannot, the tests
# that need a peer skip.
.venv/ready: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv || $(UV) venv --quiet --clear --python "$(PYTHON)" .venv
	$(INSTALL) --python .venv --editable ".[pymc,dask,yahoo]" --group test --group peers --group lint
	@touch $@
