PYTHON ?= python3
BIN := .venv/bin
QUICK := not slow and not peer and not hub

.PHONY: demo test test-slow lint peers gpu

demo: .venv/.core
	$(BIN)/python -m xv_jax.main --config=configs/demo.py

test: .venv/.dev
	$(BIN)/pytest -q -n 2 -m "$(QUICK)"

test-slow: peers
	$(BIN)/pytest -q -m "not ($(QUICK))"

gpu: peers .venv/.cuda
	$(BIN)/python -c "import jax; jax.devices('gpu')"
	$(BIN)/pytest -q -m gpu
	$(BIN)/python tools/bench.py step train train-small teacher predict url --ixmas= --json gpu.json

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peers: .venv/.dev .venv/.peers

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -r requirements.txt
	touch $@

.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
