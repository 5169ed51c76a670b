# Each target makes what it needs: uv if there is none, then .venv from the pins in constraints.txt.
# A version manager's shim can be on the PATH and still fail in this folder, so uv is tried, not looked for.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
TOOLS := $(filter .tools/%,$(UV))
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo wheel bench real test lint format pins generated example clean

install: $(READY)

demo: $(READY)
	$(BIN)/tapedeck demo

# The tests start hundreds of Python processes, and without cached bytecode each would compile its imports.
test: export PYTHONDONTWRITEBYTECODE :=
test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --maxprocesses 12 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Install the wheel outside the checkout, on each Python that is supported, and run the demo there.
wheel: | $(TOOLS)
	UV=$(UV) .ci/wheel 3.12 3.13

# nginx must be installed. k6 is fetched, unless it is on the PATH. It takes about an hour. BENCHES=import_cpu picks some.
BENCHES ?= import_cpu recording_cpu replay_cpu calibrate_wait serve_scaling commands stage_scaling diff_scaling row_cost reduction
bench: export PATH := $(PATH):/usr/sbin:$(CURDIR)/.tools/k6/bin
bench: export PYTHONDONTWRITEBYTECODE :=
bench: $(READY)
	command -v k6 || micromamba create -q -y -p $(CURDIR)/.tools/k6 -c conda-forge k6
	@failed=; for bench in $(BENCHES); do \
		echo "== $$bench"; $(BIN)/python -m tests.bench.$$bench || failed="$$failed $$bench"; \
	done; [ -z "$$failed" ] || { echo "missed:$$failed"; exit 1; }

# Check the claims on real services (tests/real/README.md). RIGS="moto oidc" picks some. The rigs call uv by name.
CALL_RIGS ?= $(if $(filter file,$(origin RIGS)),verdaccio gitea boto)
ROW_RIGS ?= $(if $(filter file,$(origin RIGS)),kinto isso wagtail synapse)
EXTEND_RIGS ?= $(if $(filter file,$(origin RIGS)),datasette isso jupyter meilisearch moto oidc)
STAGING ?= $(if $(filter file,$(origin RIGS)),yes)
RIGS ?= kinto datasette gitea jupyter meilisearch meilisearch_eager moto roundup oidc synapse isso wagtail nodered parse
real: export PATH := $(if $(TOOLS),$(CURDIR)/.tools/bin:)$(PATH)
real: export TAPEDECK := "$(CURDIR)/$(BIN)/tapedeck"
real: $(READY)
	@failed=; for rig in $(RIGS); do \
		echo "== $$rig"; $(BIN)/python -m tests.real.check $$rig || failed="$$failed $$rig"; \
	done; for rig in $(CALL_RIGS); do \
		echo "== calls of $$rig"; $(BIN)/python -m tests.real.calls $$rig || failed="$$failed calls-of-$$rig"; \
	done; for rig in $(ROW_RIGS); do \
		echo "== rows of $$rig"; $(BIN)/python -m tests.real.rows $$rig || failed="$$failed rows-of-$$rig"; \
	done; for rig in $(EXTEND_RIGS); do \
		echo "== extending $$rig"; $(BIN)/python -m tests.real.extend $$rig || failed="$$failed extending-$$rig"; \
	done; if [ -n "$(STAGING)" ]; then \
		echo "== other data"; $(BIN)/python -m tests.real.staging || failed="$$failed staging"; \
		for service in python node; do \
			echo "== a pull request in $$service"; \
			$(BIN)/python -m tests.real.pull_request $$service || failed="$$failed pull-request-in-$$service"; \
		done; \
	fi; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

# Pin what pyproject.toml asks for. Existing pins stay, unless UPGRADE=--upgrade.
pins: | $(TOOLS)
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --universal --python-version 3.12 \
		--no-header --no-annotate $(UPGRADE) -o constraints.txt

# Write schemas/ and docs/reference.md again from the code.
generated: $(READY)
	$(BIN)/python -m schemas.generate
	$(BIN)/python -m docs.generate

# Record the example in tapes/ again.
example: $(READY)
	rm -rf build/example
	$(BIN)/tapedeck demo --keep build/example
	rm -rf tapes/shop
	cp -R build/example/shop build/example/shop.tape tapes/

clean:
	rm -rf .venv .tools build dist .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(READY): pyproject.toml constraints.txt | $(TOOLS)
	test -x $(BIN)/python || $(UV) venv -q --clear .venv
	$(UV) pip install -q --python $(BIN)/python -c constraints.txt -e . --group dev
	touch $@

.tools/bin/uv:
	python3 -m pip install -q --target .tools uv
