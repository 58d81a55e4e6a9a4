# Everything is installed inside this folder: Python's packages in .venv, the agents, Synapse
# and Gitea in .tools. The tested versions are in constraints.txt and tests/tools.

# Newer Pythons are faster. 3.15 comes last while some dependencies have no wheels for it.
PYTHON ?= $(shell for python in python3.14 python3.13 python3.12 python3 python3.11 python3.15; do \
	$$python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
EXTRAS = matrix,postgres
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
PIP := $(BIN)/python $(INSTALL) --constraint constraints.txt
SYNAPSE := matrix-synapse==1.163.2

.PHONY: setup run test test-agents lint bench chaos soak tools pins

setup: .venv/.runtime
	@$(BIN)/laneway init $(ARGS)
	@echo "To put laneway on this shell's PATH first, run: . $(BIN)/activate" >&2

run: .venv/.runtime
	@$(BIN)/laneway serve --console $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-agents: .venv/.dev .tools/.installed .tools/synapse/.installed
	$(BIN)/pytest -m real_agent $(ARGS)

lint: .venv/.dev .tools/biome/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.tools/biome/node_modules/.bin/biome lint --error-on-warnings

bench: .venv/.dev
	$(BIN)/python -m bench $(ARGS)

chaos: .venv/.dev .tools/synapse/.installed
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m bench.soak $(ARGS)

tools: .tools/.installed $(foreach tool,synapse gitea github axe,.tools/$(tool)/.installed)

# Moves every pin to the newest version that fits. `make pins ARGS=` adds only what is missing.
# npm runs on the agents' own Node, since under an older one it picks older parts without saying so.
pins: ARGS = --upgrade
pins: .tools/uv/.installed .tools/.installed
	$(COMPILE) pyproject.toml --all-extras --output-file constraints.txt
	echo $(SYNAPSE) | $(COMPILE) - --output-file tests/tools/synapse.txt
	PATH="$(CURDIR)/.tools/node_modules/.bin:$$PATH" npm $(if $(ARGS),update,install) \
		--prefix tests/tools --package-lock-only --omit-lockfile-registry-resolved --loglevel error

COMPILE = .tools/uv/bin/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins" $(ARGS)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { \
		echo "laneway needs Python 3.11 or later, with venv (on Debian, python3-venv)." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[$(EXTRAS)]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/.runtime

.tools/.installed: tests/tools/package.json tests/tools/package-lock.json
	mkdir -p .tools
	cp $^ .tools
	npm ci --prefix .tools --no-audit --no-fund --loglevel error
	@touch $@

# A venv of its own, so that its dependencies and laneway's never meet.
.tools/synapse/.installed: tests/tools/synapse.txt | $(BIN)/pip
	$(BIN)/python -m venv --clear .tools/synapse
	.tools/synapse/bin/python $(INSTALL) --only-binary :all: --requirement $<
	@touch $@

.tools/uv/.installed: | $(BIN)/pip
	$(BIN)/python -m venv .tools/uv
	.tools/uv/bin/python $(INSTALL) uv
	@touch $@

# One program, which uses the machine's own git.
.tools/gitea/.installed: Makefile
	@command -v micromamba >/dev/null || { echo "Gitea comes from conda-forge: install micromamba." >&2; exit 1; }
	micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/.tools/gitea" --channel conda-forge gitea=1.25.5
	@touch $@

# GitHub's description of its API. The package's other files would take 400 MB.
.tools/github/.installed: Makefile
	mkdir -p .tools/github
	cd .tools/github && tar --extract --strip-components 2 \
		--file "$$(npm pack --silent @octokit/openapi@23.0.2)" package/generated/api.github.com.json
	rm .tools/github/*.tgz
	@touch $@

.tools/axe/.installed: Makefile
	npm install --prefix .tools/axe --save-exact --no-audit --no-fund axe-core@4.14.1
	@touch $@

.tools/biome/.installed: Makefile
	npm install --prefix .tools/biome --save-exact --no-audit --no-fund @biomejs/biome@2.6.12
	@touch $@
