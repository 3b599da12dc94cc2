# Each target sets up what it needs in .venv. Only Python (3.10 or later) and Rust are assumed.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

# The core with overflow checks and debug assertions, on the release build's libraries.
CHECKED_CARGO := cargo --config .ci/checked.toml

.PHONY: demo test test-unsafe races lint docs fuzz paper bench sweep growth soak calibrate bounds build dist check-installs check-arm bench-dask

demo: .venv/.demo build
	$(BIN)/python examples/digits.py

paper: .venv/.demo build
	$(BIN)/python examples/paper.py

test: .venv/.test build lint
	$(CHECKED_CARGO) test --release --locked --tests
	cargo run --release --locked --example fit
	$(BIN)/python -m pytest -q -n 2

# The unit tests of the code that holds `unsafe`, under Valgrind, which has no AVX-512.
test-unsafe:
	$(CHECKED_CARGO) test --release --locked --tests \
		--config 'target."cfg(all())".runner="valgrind --quiet --error-exitcode=1"' \
		-- kernels:: linalg:: moments:: rows:: runtime::

fuzz: .venv/.test build
	PPA_TEST_EXAMPLES=$${PPA_TEST_EXAMPLES:-20000} $(BIN)/python -m pytest -q -n 2 tests/test_fuzz.py

lint: .venv/.test
	cargo fmt --all --check
	PYO3_PYTHON=$(BIN)/python cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python .ci/check_layers.py

docs: .venv/.docs
	NO_MKDOCS_2_WARNING=1 PATH="$(BIN):$$PATH" mkdocs build

# Where these two are set, NumPy's BLAS runs handicapped and the ratios would flatter us.
FAIR_PYTHON := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

bench: .venv/.bench build
	set -f; $(FAIR_PYTHON) -m benches $(CASES)

races:
	cargo bench --locked -p ppa-core --features races --bench races -- $(CASES)

sweep: .venv/.bench build
	$(FAIR_PYTHON) -m benches.sweep $(if $(SEED),--seed $(SEED))

growth: .venv/.bench build
	$(FAIR_PYTHON) -m benches.growth

calibrate: .venv/.test build
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benches.calibrate
	$(BIN)/python -m benches.calibrate_transfer

bounds: .venv/.test build
	$(BIN)/python -m benches.bounds

soak: .venv/.demo build
	$(BIN)/python -m benches.soak

bench-dask: .venv/.test build
	$(FAIR_PYTHON) -m benches.cluster

dist: .venv/.demo
	rm -rf dist
	$(BIN)/maturin build --release --locked --interpreter $(BIN)/python --out dist
	$(BIN)/maturin sdist --out dist

check-installs: dist
	PYTHON=$(PYTHON) .ci/check-installs

# Needs that target's standard library: rustup target add aarch64-unknown-linux-gnu
check-arm:
	cargo check --locked --workspace --all-targets --target aarch64-unknown-linux-gnu

build: .venv/.demo
	env -u CONDA_PREFIX VIRTUAL_ENV=$(CURDIR)/.venv $(BIN)/maturin develop --locked --quiet

# .venv/.GROUP records that a dependency group of pyproject.toml is installed.
.venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
