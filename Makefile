PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
BENCH ?= demo gate pipeline batches serving commands twin startup engine scale links cells slices failover chaos tcp gap
JOBS ?= 3
DEVICE ?= cuda
GPU_PROFILE ?= results/gpu.json
PACKAGES := cli cloud common controller dataplane edge experiments proto retina screening security topologies training
# The folders here install under the name `opticnerve`. A link of that name shows them so to mypy and protoc.
AS_INSTALLED = view=$$(mktemp -d) && trap 'rm -r "$$view"' EXIT && ln -s "$(CURDIR)" "$$view/opticnerve" && cd "$$view"

export PATH := $(PATH):/usr/sbin:/sbin

# Takes PROGRAM:PACKAGE pairs, and installs the package of each program or file that is missing.
define need
@missing=$$(for pair in $(1); do command -v $${pair%:*} >/dev/null || [ -f $${pair%:*} ] || echo $${pair#*:}; done); \
if [ -n "$$missing" ]; then \
  echo Installing $$missing; \
  $(SUDO) apt-get update -qq && \
  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing >/dev/null || \
  { echo "That failed. Have an administrator install these Debian packages, or their like:" $$missing; false; }; \
fi
endef

.PHONY: demo install system compiler test test-quick test-container test-gpu test-tools lint proto schema digests bench

# Where the emulator cannot be had, there is still the twin.
demo: .venv/installed
	@$(MAKE) --no-print-directory system || true
	@if lacking=$$("$(BIN)/opticnerve" doctor 2>&1); then "$(BIN)/opticnerve" run rural-clinic; else \
	  printf '%s\n\nSo this is the twin, with no real packets:\n\n' "$$lacking"; \
	  "$(BIN)/opticnerve" run rural-clinic --backend simulate; \
	fi
	@echo "Next: run '. .venv/bin/activate', and follow docs/tutorial.md."

install: system .venv/installed

system:
	$(call need,ovs-vswitchd:openvswitch-switch mnexec:mininet ip:iproute2 ifconfig:net-tools)

# Without a compiler and Python's headers, the data plane runs interpreted.
compiler:
	$(call need,cc:gcc)
	@echo '#include <Python.h>' | cc -E -I"$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')" - \
	  >/dev/null 2>&1 || { $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq libc6-dev python3-dev >/dev/null; }

# Installing compiles the data plane, so an edit to it calls for another install.
.venv/installed: pyproject.toml setup.py $(wildcard dataplane/*.py dataplane/*/*.py)
	@$(MAKE) --no-print-directory compiler || true
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq python3-venv; }
	@echo "Installing opticnerve into .venv and compiling its data plane, which takes a minute or two"
	@$(PYTHON) -m venv .venv
	@"$(BIN)/pip" install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/installed
	"$(BIN)/pip" install --quiet --editable '.[dev,train,dask]'
	touch $@

.venv/installed-gpu: pyproject.toml | .venv/installed
	"$(BIN)/pip" install --quiet --editable '.[gpu]' pytest hypothesis
	touch $@

test-tools: system .venv/installed-dev
	$(call need,ping:iputils-ping iperf3:iperf3 tcpdump:tcpdump)

test: lint test-tools
	"$(BIN)/pytest" --numprocesses $(JOBS) --dist worksteal

# The tests that start no switch and take no more than a few seconds each.
test-quick: .venv/installed-dev
	"$(BIN)/pytest" --numprocesses $(JOBS) --dist worksteal -m "not switches and not slow"

test-container: .venv/installed-dev
	$(if $(filter docker,$(CONTAINER_ENGINE)),,$(call need,podman:podman runc:runc))
	$(if $(CONTAINER_BASE),,$(call need,debootstrap:debootstrap))
	"$(BIN)/pytest" deploy

# It needs neither root nor the data sets, and fails where there is no GPU.
test-gpu: .venv/installed-gpu
	OPTICNERVE_TEST_DEVICE=$(DEVICE) "$(BIN)/pytest" tests/cloud/test_gpu.py
	@mkdir -p "$$(dirname "$(GPU_PROFILE)")"
	"$(BIN)/opticnerve" profile cloud --device $(DEVICE) --out "$(GPU_PROFILE)"

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	$(AS_INSTALLED) && "$(BIN)/mypy" --config-file opticnerve/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
	  $(addprefix opticnerve/,$(PACKAGES))

proto: .venv/installed-dev
	$(AS_INSTALLED) && "$(BIN)/python" -m grpc_tools.protoc -I. --python_out=. --pyi_out=. --grpc_python_out=. \
	  --plugin="$(BIN)/protoc-gen-mypy_grpc" --mypy_grpc_out=quiet:. opticnerve/proto/wire.proto

schema: .venv/installed
	"$(BIN)/opticnerve" schema > docs/scenario.schema.json
	"$(BIN)/python" -m opticnerve.cli.reference > docs/commands.md

bench: test-tools
	$(call need,g++:g++ /usr/include/ns3/core-module.h:libns3-dev)
	@for name in $(BENCH); do printf '\n## %s\n' $$name; "$(BIN)/python" benchmarks/$$name.py || exit; done

digests:
	for folder in retina cloud/models; do (cd $$folder/weights && sha256sum *.onnx > SHA256SUMS); done
