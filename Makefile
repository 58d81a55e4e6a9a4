# Everything is installed inside this folder: Python's packages in .venv, the agents, Synapse
# and Gitea in .tools.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup run test test-agents lint bench chaos soak tools

setup: .venv/.runtime
	@$(BIN)/laneway init $(ARGS)

run: .venv/.runtime
	@$(BIN)/laneway serve --console $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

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

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "laneway needs Python 3.11 or later." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/.runtime

# Under an older Node, npm picks older parts for the agents without saying so.
NPM := npm install --prefix .tools --save-exact --no-audit --no-fund
.tools/.installed: Makefile
	$(NPM) node@24 opencode-ai@1.19.5
	PATH="$(CURDIR)/.tools/node_modules/.bin:$$PATH" $(NPM) \
		@agentclientprotocol/claude-agent-acp@0.117.1 \
		@agentclientprotocol/codex-acp@2.14.1 \
		@google/gemini-cli@0.72.0
	@touch $@

# A venv of its own, so that its dependencies and laneway's never meet.
.tools/synapse/.installed: Makefile
	$(PYTHON) -m venv .tools/synapse
	.tools/synapse/bin/pip install --quiet --disable-pip-version-check --only-binary :all: \
		matrix-synapse==1.163.2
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
