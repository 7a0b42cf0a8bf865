# Each of these sets up what it needs on Debian or Ubuntu:
#
#   make demo    compiles a real model, and shows its error and speed beside ONNX Runtime's
#   make test    runs the tests that need no torch
#   make bench   times real models beside their peers, the kernels and the compiler; takes ARGS="--threads 2 yolox"
#
# CONTRIBUTING.md lists the other checks.

BUILD_PACKAGES := build-essential cmake ninja-build ccache pkg-config libhwy-dev libflatbuffers-dev \
  flatbuffers-compiler libprotozero-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libzip-dev libcli11-dev \
  libsndfile1-dev libxnnpack-dev libpthreadpool-dev libvulkan-dev libvulkan-volk-dev glslang-tools \
  libcpp-httplib-dev zlib1g-dev python3-dev python3-venv ca-certificates
TEST_PACKAGES := libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev
CROSS_PACKAGES := gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm
PORT_PACKAGES := g++-aarch64-linux-gnu qemu-user g++-mingw-w64-x86-64-posix wine wine64
CLANG_PACKAGES := clang libclang-rt-dev llvm
PARSERS := onnx fer pte pt2 npy state description worker server

CMAKE_FLAGS ?=
ARGS ?=
FUZZ_SECONDS ?= 600
# On a shared machine a neighbour can slow one whole round, so each shape gets several, spread over the run.
KERNEL_ROUNDS := --benchmark_filter='dense/(bert|resnet)/' --benchmark_repetitions=9 \
  --benchmark_enable_random_interleaving=true
BIN := $(CURDIR)/.venv/bin
TORCH := $(CURDIR)/build/torch
PYTEST := -m pytest --numprocesses 2 --dist loadfile
CPP_FILES = $(shell find include src tests bench examples python -regex '.*\.\(c\|cpp\|h\|hpp\)')

.PHONY: demo test test-all test-installs test-ports test-sanitized test-fresh fuzz bench lint test-packages setup \
  configure sanitized wheel torch clean
.NOTPARALLEL:

demo: wheel
	"$(BIN)/python" bench/demo.py

test: test-packages configure
	cmake --build --preset release
	ctest --test-dir build/release --output-on-failure --no-tests=error --parallel $$(nproc)
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build --preset sanitize --target kernel_tests
	ctest --test-dir build/sanitize --output-on-failure --no-tests=error --tests-regex '^kernel_tests'
	cmake --preset thread $(CMAKE_FLAGS)
	cmake --build --preset thread --target runner_tests
	ctest --test-dir build/thread --output-on-failure --no-tests=error --tests-regex '^runner_tests'
	$(MAKE) wheel
	"$(BIN)/python" $(PYTEST)

test-all: configure torch
	cmake --build --preset release
	OMP_NUM_THREADS=1 HF_HUB_DISABLE_TELEMETRY=1 "$(TORCH)/bin/python" $(PYTEST) tests/torch

test-installs: test-packages configure wheel
	scripts/install-packages.sh git
	"$(BIN)/python" -m pytest tests/ship/test_library_installs.py tests/ship/test_python_installs.py

test-ports: test-packages configure wheel
	scripts/install-packages.sh $(PORT_PACKAGES)
	"$(BIN)/python" -m pytest tests/ship/test_windows.py tests/ship/test_arm.py
	FERRULE_BUILDS_FIRMWARE=1 "$(BIN)/python" -m pytest tests/python/docs/test_pages.py -k microcontrollers

test-sanitized: sanitized torch
	ctest --test-dir build/fuzz --output-on-failure --no-tests=error --parallel $$(nproc)
	scripts/sanitized.sh "$(BIN)/python" $(PYTEST)
	OMP_NUM_THREADS=1 HF_HUB_DISABLE_TELEMETRY=1 scripts/sanitized.sh "$(TORCH)/bin/python" $(PYTEST) tests/torch

test-fresh:
	scripts/install-packages.sh debootstrap git
	scripts/test-fresh-root.sh

fuzz: sanitized build/corpus/seeded
	printf '%s\n' $(PARSERS) | xargs -P $$(nproc) -I @ scripts/fuzz.sh @ $(FUZZ_SECONDS)

build/corpus/seeded: | torch
	PYTHONPATH=tests/fuzz "$(BIN)/python" $(PYTEST) -p harvest
	PYTHONPATH=tests/fuzz OMP_NUM_THREADS=1 "$(TORCH)/bin/python" $(PYTEST) -p harvest tests/torch
	"$(BIN)/python" -m pytest tests/fuzz/seeds.py
	touch $@

bench: configure torch
	"$(TORCH)/bin/python" -m pip install --quiet $$(grep '^openvino' scripts/requirements.txt)
	cmake --build --preset release --target kernel_bench machine_limits remote_call light_runner
	"$(BIN)/python" bench/models.py --limits build/release/bench/kernels/machine_limits $(ARGS)
	"$(TORCH)/bin/python" bench/large_set.py --chart docs/speed.svg
	"$(TORCH)/bin/python" bench/precisions.py
	"$(TORCH)/bin/python" bench/decoding.py
	"$(TORCH)/bin/python" bench/readiness.py
	"$(TORCH)/bin/python" bench/scaling.py
	"$(TORCH)/bin/python" bench/pytorch.py
	"$(TORCH)/bin/python" bench/exports.py
	"$(BIN)/python" bench/decay.py
	"$(BIN)/python" bench/streamed.py
	"$(BIN)/python" bench/serve_soak.py
	"$(BIN)/python" bench/packing.py
	build/release/bench/remote_call
	build/release/bench/light_runner
	for isa in $$("$(BIN)/python" -c 'import ferrule; print(*ferrule.available_isas())'); do \
	  FERRULE_ISA=$$isa build/release/bench/kernels/kernel_bench $(KERNEL_ROUNDS) | grep _median || exit; \
	done
	"$(BIN)/python" bench/compile_scale.py

lint: configure
	scripts/install-packages.sh clang-format clang-tidy
	@echo clang-format; clang-format --dry-run --Werror $(CPP_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	cmake --build --preset release --target ferrule_schemas ferrule_shaders
	"$(BIN)/python" scripts/tidy.py build/release

setup:
	scripts/install-packages.sh $(BUILD_PACKAGES)
	@$(MAKE) --no-print-directory --silent .venv/ready

.venv/ready: scripts/requirements.txt
	python3 -m venv .venv
	"$(BIN)/python" -m pip install --quiet --requirement $<
	touch $@

test-packages:
	scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES) $(CROSS_PACKAGES) curl graphviz \
	  pocketsphinx-testdata mesa-vulkan-drivers vulkan-validationlayers

configure: setup
	scripts/install-packages.sh $(TEST_PACKAGES)
	cmake --preset release -DFERRULE_PYTHON=ON -DPython_EXECUTABLE="$(BIN)/python" $(CMAKE_FLAGS)

sanitized: test-packages setup
	scripts/install-packages.sh $(CLANG_PACKAGES)
	cmake --preset fuzz -DFERRULE_PYTHON=ON -DPython_EXECUTABLE="$(BIN)/python" $(CMAKE_FLAGS)
	cmake --build --preset fuzz

# The wheel is built beside the release preset, with the same flags and the same name for the compiler, so
# ccache shares every object between them.
wheel: setup
	rm -f dist/ferrule-*.whl
	CC="$${CC:-cc}" CXX="$${CXX:-c++}" SKBUILD_BUILD_DIR=build/wheel CMAKE_ARGS="$(CMAKE_FLAGS)" \
	  "$(BIN)/python" -m pip wheel --verbose --no-deps --no-build-isolation --wheel-dir dist .
	"$(BIN)/python" -m pip install --quiet --no-deps --force-reinstall dist/ferrule-*.whl

torch: wheel
	scripts/install-torch.sh "$(TORCH)" "$(BIN)/python"
	"$(TORCH)/bin/python" -m pip install --quiet --no-deps --force-reinstall dist/ferrule-*.whl

clean:
	rm -rf build dist
