PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast lint reference requirements

demo: .venv/.runtime
	$(BIN)/evaltap demo $(ARGS)

test: tools
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# Without real servers, and with commands run in the tests' own processes.
test-fast: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" $(ARGS)

# Fetches the servers and programs that tests need into .tools. TOOLS: default, all, none or names.
.PHONY: tools
TOOLS = default
tools: .venv/.dev
	@PYTHONPATH=tests $(BIN)/python .ci/install_tools.py $(TOOLS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --strict deploy
	$(BIN)/lint-imports

# After a change to a command, a config key or a series.
reference: .venv/.dev
	$(BIN)/python -m docs.reference.generate

# After a change to the dependencies in pyproject.toml.
EXPORT := $(BIN)/uv export -q --frozen --no-emit-project --no-header --no-annotate
requirements: .venv/.dev
	$(BIN)/uv lock -q
	$(EXPORT) --no-dev -o requirements.txt
	$(EXPORT) -o requirements-dev.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "evaltap needs Python 3.11 or later; try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt
.venv/.dev: requirements-dev.txt
# The files list every package. With --no-deps, an older pip does not look for extras that they leave unnamed.
.venv/.runtime .venv/.dev: | $(BIN)/pip
	@echo "Installing into .venv; this takes a minute or two, once."
	$(BIN)/pip install -q --require-hashes --no-deps -r $^
	$(BIN)/pip install -q --no-deps -e .
	@touch $@
