# Every target installs what it needs first: see tools/setup.
export ORT_DISABLE_TELEMETRY := 1
export CI := true

PYTHON := .venv/bin/python
# Many tests wait for a worker or a pause, so there is one process more than there are cores.
PYTEST := $(PYTHON) -m pytest --numprocesses $(shell expr $$(nproc) + 1) --maxprocesses 4
PACKAGES := $(CURDIR)/.venv/packages
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DDEPUTY_TESTS=ON -DDEPUTY_WERROR=$(WERROR) \
            -DDEPUTY_PACKAGES="$(PACKAGES)" -DPython_EXECUTABLE="$(CURDIR)/$(PYTHON)"
# `make WERROR=OFF` lets through what a newer compiler warns about.
WERROR ?= ON
FUZZ_SECONDS ?= 60
VENDOR_SETS ?= vendors webgpu armnn aarch64 teflon kserve applications rknn
TEFLON_TARGETS := deputy_cli deputy-worker backend_cpu backend_delegate backend_preset rocket_drm

.PHONY: all demo test test-slow test-vendors test-sanitized test-aarch64 test-aarch64-all \
        java test-java test-android test-musl soak fuzz bench bench-applications bench-quantize \
        bench-export bench-targets bench-slices bench-faults bench-models bench-shapes \
        lint format wheel clean

all: .venv/ready build/build.ninja
	@cmake --build build
	@tools/link_into_venv

.venv/ready: tools/packages/debian.txt tools/packages/python.txt
	@tools/setup
	@touch $@

.venv/ready-%: $(wildcard tools/packages/*-*.txt tools/vendors/* tests/fixtures/armnn/*) | .venv/ready
	@tools/setup $*
	@touch $@

build/build.ninja: | .venv/ready
	$(CONFIGURE) -B build

demo: all
	@tools/demo

test: all .venv/ready-litert214 .venv/ready-onnxruntime124
	@$(PYTEST) -m "not (slow or vendors or soak)"

test-slow: all
	@$(PYTEST) -m "slow and not (vendors or soak)"

# A set that cannot be had is tried again next time, and its tests are skipped with the reason.
test-vendors: all
	@for set in $(VENDOR_SETS); do \
	    $(MAKE) --silent .venv/ready-$$set 2>.venv/errors-$$set || cat .venv/errors-$$set; done
	@[ ! -e .venv/ready-teflon ] || [ ! -e .venv/ready-aarch64 ] || \
	    tools/build_aarch64 $(TEFLON_TARGETS)
	@$(PYTEST) -m vendors

test-sanitized: .venv/ready
	$(CONFIGURE) -B build-sanitized -DDEPUTY_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug
	cmake --build build-sanitized
	ctest --test-dir build-sanitized --output-on-failure --parallel $$(nproc)
	$(CONFIGURE) -B build-threads -DDEPUTY_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug
	cmake --build build-threads --target api_tests
	ctest --test-dir build-threads --output-on-failure --parallel $$(nproc) \
	      --tests-regex '^test_(api_|queue)'

# These four take minutes under the emulator.
test-aarch64: all .venv/ready-aarch64
	@tools/test_aarch64 --exclude-regex '^test_(api_requests|api_update|planner|tuner)$$'

test-aarch64-all: all .venv/ready-aarch64
	@tools/test_aarch64

java: all .venv/ready-java
	@cmake --build build --target deputy_jni

test-java: java
	@$(PYTHON) -m pytest tests/java/on_openjdk.py

test-android: all .venv/ready-java .venv/ready-android
	@cmake --build build --target android_stand_ins
	@$(PYTHON) -m pytest tests/android/on_stand_ins.py tests/android/packaged.py

test-musl: .venv/ready .venv/ready-musl
	@tools/test_musl

soak: all
	$(CONFIGURE) -B build-threads -DDEPUTY_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug
	cmake --build build-threads --target soak deputy-worker backend_cpu backend_sim
	@$(PYTHON) -m pytest -m soak

fuzz: all .venv/ready-dev
	@tests/fuzz/run $(FUZZ_SECONDS)

# make bench ARGS="--models mobilenet --threads 1"; ARGS=--help lists the rest.
bench: all .venv/ready-nncf
	@$(PYTHON) -m bench.corpus $(ARGS)
	@$(PYTHON) -m bench.quantized $(ARGS)

bench-quantize: all .venv/ready-nncf
	@$(PYTHON) -m bench.quantized $(ARGS)

bench-targets: all
	@$(PYTHON) -m bench.targets $(ARGS)

bench-slices: all
	@$(PYTHON) -m bench.slices $(ARGS)

bench-export: all
	@$(PYTHON) -m bench.export $(ARGS)

bench-faults: all
	@$(PYTHON) -m bench.faults $(ARGS)

bench-models: .venv/ready-export
	@.venv/export/bin/python -m bench.fetch

bench-shapes: all bench-models
	@$(PYTHON) -m bench.shapes $(ARGS)

bench-applications: all .venv/ready-applications
	@$(PYTHON) -m bench.unchanged $(ARGS)

wheel: .venv/ready
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

lint: all .venv/ready-dev
	@tools/lint

format: .venv/ready-dev
	@tools/lint --fix

clean:
	rm -rf build build-* dist
