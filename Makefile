# Each target makes the virtual environment it needs. The first run downloads packages.
PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint test-lowest test-libraries bench

demo: .venv/ready
	.venv/bin/metarl train maml --seed 0 --out runs/demo-mdp
	.venv/bin/metarl train rial --env metarl/Lewis-v0 --seed 0 --out runs/demo-lewis
	.venv/bin/metarl bench mdp-adapt-v0 runs/demo-mdp untrained random oracle
	.venv/bin/metarl bench lewis-8-v0 runs/demo-lewis scrambled

test: .venv/ready-dev
	.venv/bin/pytest -n auto --maxprocesses 4

lint: .venv/ready-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -n auto --maxprocesses 4

# These libraries pin versions that the others, or the mujoco extra, cannot share.
MULTI_AGENT = tests/libraries/test_multi_agent.py
PINNING = tests/libraries/test_metaworld.py tests/libraries/test_rllib.py

test-libraries: .venv/ready-dev .venv-libraries/ready .venv-multi-agent/ready .venv-pinning/ready \
		.venv-jax/ready
	.venv/bin/pytest -m libraries -n 2 tests/runs tests/released -k "not another_library"
	.venv-libraries/bin/pytest -m libraries -n 2 tests/libraries tests/released \
		-k "not program_runs" $(addprefix --ignore ,$(MULTI_AGENT) $(PINNING))
	.venv-multi-agent/bin/pytest -m libraries -n 2 $(MULTI_AGENT)
	.venv-pinning/bin/pytest -m libraries -n 2 $(PINNING)
	.venv-jax/bin/pytest -m libraries -n 2 tests/jax

bench: .venv/ready-dev .venv-jax/ready
	.venv/bin/python -m benchmarks.speed --jax-python .venv-jax/bin/python

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable .
	touch $@

.venv/ready-dev: .venv/ready
	.venv/bin/python $(PIP) --editable ".[dev]"
	touch $@

.venv-libraries/ready: EXTRAS = libraries
.venv-multi-agent/ready: EXTRAS = benchmarl,skrl
.venv-pinning/ready: EXTRAS = metaworld,rllib
.venv-jax/ready: EXTRAS = jax
.venv-libraries/ready .venv-multi-agent/ready .venv-pinning/ready .venv-jax/ready: \
		pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP) --editable ".[$(EXTRAS),test]"
	touch $@

.venv-lowest/ready: pyproject.toml constraints.txt .ci/lowest.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) .ci/lowest.py > $(@D)/lowest.txt
	$(@D)/bin/python $(PIP) --constraint $(@D)/lowest.txt \
		--editable ".[dask,mujoco,sb3,tensorboard,test]"
	touch $@
