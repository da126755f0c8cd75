# Each target makes the virtual environment it needs. The first run downloads packages.
PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt

SOURCE = metarl_envs metarl_agents benchmarks
LIBRARY_TESTS = test-other-libraries test-jax test-released test-pinning test-multi-agent

.PHONY: demo test lint test-lowest test-libraries $(LIBRARY_TESTS) environments bench

demo: .venv/ready
	.venv/bin/metarl train maml --seed 0 --out runs/demo-mdp
	.venv/bin/metarl train rial --env metarl/Lewis-v0 --seed 0 --out runs/demo-lewis
	.venv/bin/metarl bench mdp-adapt-v0 runs/demo-mdp untrained random oracle
	.venv/bin/metarl bench lewis-8-v0 runs/demo-lewis scrambled

# Compiled first, since where Python writes no bytecode each process of a test would do that again.
test: .venv/ready-dev
	.venv/bin/python -m compileall -q $(SOURCE)
	.venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/ready-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -n auto --maxprocesses 4 --dist worksteal

# These libraries pin versions that the others, or the mujoco extra, cannot share.
MULTI_AGENT = tests/libraries/test_multi_agent.py
PINNING = tests/libraries/test_metaworld.py tests/libraries/test_rllib.py

# One process each, the longest first: `make --jobs 2 test-libraries` keeps two cores busy.
test-libraries: $(LIBRARY_TESTS)

test-other-libraries: .venv-libraries/ready
	.venv-libraries/bin/pytest -m libraries tests/libraries tests/released \
		-k "not program_runs" $(addprefix --ignore ,$(MULTI_AGENT) $(PINNING))

test-jax: .venv-jax/ready
	.venv-jax/bin/pytest -m libraries tests/jax

test-released: .venv/ready-dev
	.venv/bin/pytest -m libraries tests/runs tests/released -k "not another_library"

test-pinning: .venv-pinning/ready
	.venv-pinning/bin/pytest -m libraries $(PINNING)

test-multi-agent: .venv-multi-agent/ready
	.venv-multi-agent/bin/pytest -m libraries $(MULTI_AGENT)

environments: .venv/ready-dev .venv-lowest/ready .venv-libraries/ready .venv-multi-agent/ready \
		.venv-pinning/ready .venv-jax/ready

bench: .venv/ready-dev .venv-jax/ready
	.venv/bin/python -m benchmarks.speed --jax-python .venv-jax/bin/python --save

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
