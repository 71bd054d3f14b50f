PYTHON ?= python3
BIN := .venv/bin

# The tests start Python hundreds of times, and each start would compile ringcheck again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench test lint schema

# Each target sets up what it needs in .venv. ARGS goes to the command.
bench: .venv/.cpu
	$(BIN)/ringcheck bench $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n logical --maxprocesses 8 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: .venv/.cpu
	$(BIN)/python -c "import msgspec, sys; from ringcheck.model.run.result import RunResult; \
	    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(msgspec.json.schema(RunResult))) + b'\n')" \
	    > docs/result.schema.json

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.cpu .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
