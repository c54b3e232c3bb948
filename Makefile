# Downloads, servers and build products stay outside the checkout. Root's home is closed to the
# user that PostgreSQL has to run as.
CACHE ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/oncommit
export CARGO_TARGET_DIR ?= $(CACHE)/target
export DUCKDB_LIB_DIR := $(CACHE)/duckdb-2.0.0
# Tests spend part of their time waiting for servers.
export RUST_TEST_THREADS ?= 4
export TEST_PYTHON := $(CACHE)/python/bin/python
export TEST_SEAWEEDFS := $(CACHE)/seaweedfs/bin/weed
# It is only unpacked, since installing it would start a server on every interface.
PROMETHEUS := $(CACHE)/prometheus
export PATH := $(PROMETHEUS)/usr/bin:$(PATH)

DUCKDB := $(DUCKDB_LIB_DIR)/libduckdb.so
# Without default features, DuckDB is linked and not compiled.
FLAGS := --locked --no-default-features
TEST := cargo test --workspace --no-fail-fast $(FLAGS)

LINTERS := $(CACHE)/linters/bin
MYSQL := scripts/conda-packages $(CACHE)/mysql-8.4 mysql-server=8.4 mysql-client=8.4

.PHONY: demo build dist test test-all soak lint bench

demo: build
	target/release/oncommit demo --once

build: $(DUCKDB)
	cargo build --release -p oncommit $(FLAGS)
	mkdir -p target/release
	cp -uf $(DUCKDB) target/release/
	[ $(CARGO_TARGET_DIR) -ef target ] || cp -f $(CARGO_TARGET_DIR)/release/oncommit target/release/

dist: build
	scripts/dist

test: $(DUCKDB)
	scripts/debian-packages postgresql mariadb-server sqlite3 openssl \
	  pgbouncer python3-aiosmtpd cups-daemon poppler-utils nats-server python3-venv \
	  chromium chromium-driver default-jdk-headless libpostgresql-jdbc-java
	[ -x $(PROMETHEUS)/usr/bin/promtool ] || (mkdir -p $(PROMETHEUS) && cd $(PROMETHEUS) && \
	  apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb .)
	$(TEST_PYTHON) -c 'import chdb, nats, psycopg, psycopg2, sqlalchemy, pandas, jsonschema' 2>/dev/null || \
	  (python3 -m venv $(CACHE)/python && $(TEST_PYTHON) -m pip install --quiet \
	    chdb nats-py 'psycopg[binary]' psycopg2-binary sqlalchemy pandas jsonschema)
	scripts/conda-packages $(CACHE)/seaweedfs seaweedfs
	$(TEST) -- $(if $(DATA),--include-ignored) $(ONLY)

# The same tests again, on the newest servers.
test-all: test
	scripts/conda-packages $(CACHE)/postgresql-18 postgresql=18
	$(MYSQL)
	TEST_POSTGRES=$(CACHE)/postgresql-18/bin TEST_MYSQL=$(CACHE)/mysql-8.4/bin \
	  $(TEST) --test main -- $(if $(DATA),--include-ignored) $(ONLY)

# The three engines run side by side.
soak: export SOAK_SECONDS ?= 1800
soak:
	$(MAKE) test ONLY="--nocapture soak::"

lint: $(DUCKDB)
	scripts/debian-packages shellcheck python3-venv
	cargo fmt --all --check
	cargo clippy --workspace --all-targets $(FLAGS) -- -D warnings
	shellcheck .ci/run scripts/*
	[ -x $(LINTERS)/mypy ] || (python3 -m venv $(CACHE)/linters && $(LINTERS)/pip install --quiet ruff mypy)
	$(LINTERS)/ruff check --no-cache --line-length 120 bench crates examples
	$(LINTERS)/ruff format --no-cache --line-length 120 --check bench crates examples
	$(LINTERS)/mypy --strict --ignore-missing-imports --cache-dir $(CACHE)/mypy bench/peers examples

# Debezium has no connector here for MariaDB, so MySQL is used where it can be installed.
bench: build
	scripts/debian-packages postgresql mariadb-server sqlite3 openssl time python3-venv percona-toolkit \
	  nginx-light wrk nats-server bucardo "postgresql-plperl-$$(ls /usr/lib/postgresql | tail -1)"
	command -v javac >/dev/null || scripts/debian-packages default-jdk-headless
	$(TEST_PYTHON) -c 'import chdb' 2>/dev/null || (python3 -m venv $(CACHE)/python && $(TEST_PYTHON) -m pip install --quiet chdb)
	scripts/bench-peers $(CACHE)/peers
	$(MYSQL) && export TEST_MYSQL=$(CACHE)/mysql-8.4/bin; \
	  LD_LIBRARY_PATH=$(DUCKDB_LIB_DIR) cargo run --quiet $(FLAGS) --bin oncommit-bench -- \
	  --binary $(CURDIR)/target/release/oncommit --peers $(CACHE)/peers $(ARGS)

$(DUCKDB):
	command -v npm >/dev/null || scripts/debian-packages npm
	scripts/duckdb-lib $(DUCKDB_LIB_DIR)
