# Any Python from 3.11 on will do. The first that is found makes the virtual environment.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
READY := .venv/ready
INSTALL := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python -c requirements.lock
# These folders have targets of their own.
APART := --ignore tests/agents --ignore tests/cluster

.PHONY: demo setup image check quick test test-commands test-agents test-heavy test-engines test-cgroup2 test-cluster check-model bench screenshots lock

demo: $(READY)
	$(BIN)/sandtower demo

setup: $(READY)

image: $(READY)
	$(BIN)/sandtower image build

check: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Four workers even on two cores, since many tests wait on a scripted model.
quick: $(READY)
	$(BIN)/pytest -n 4 -m "not docker" $(APART) $(ARGS)

# Three workers, since tests on real containers spend much of their time waiting.
test: $(READY)
	@$(MAKE) --no-print-directory -j2 check image
	$(BIN)/pytest -n 3 --dist loadfile -m "not heavy and not commands" $(APART) $(ARGS)

test-commands: image
	$(BIN)/pytest -n 3 --dist loadfile -m commands $(APART) $(ARGS)

# Each of these starts another framework or an MCP peer, which takes seconds to load.
test-agents: image
	$(BIN)/pytest -n 3 --dist loadfile tests/agents $(ARGS)

# These build on a whole image, load the whole machine or wait out an outage, which takes minutes.
test-heavy: image
	$(BIN)/pytest -n 2 --dist loadfile -m heavy $(APART) $(ARGS)

# Both need root. Each engine runs beside the machine's own, and is gone afterwards.
test-engines: image
	$(BIN)/python -m tools.engines docker userns podman $(ARGS)

test-cgroup2: image
	$(BIN)/python -m tools.engines vm $(ARGS)

# This needs root too. It brings up a Kubernetes cluster of two nodes, which is gone afterwards.
test-cluster: image
	$(INSTALL) --group cluster
	$(BIN)/python -m tools.cluster test $(ARGS)

check-model: image
	$(INSTALL) --group check-model
	$(BIN)/python -m benchmarks.real_model $(ARGS)

bench: image
	$(INSTALL) --group bench --group cluster
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: image
	$(BIN)/python -m tools.screenshots $(ARGS)

lock: $(READY)
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --group dev --all-extras pyproject.toml -o requirements.lock $(ARGS)

$(READY): pyproject.toml requirements.lock
	@sh tools/setup.sh "$(PYTHON)"
	@touch $@
