# Each of these sets up what it needs on Debian or Ubuntu:
#
#   make demo      compiles a real model, and shows its error and speed beside ONNX Runtime's
#   make test      runs every test that needs no torch
#   make test-all  installs torch and ExecuTorch, and runs the rest
#   make bench     times real models beside their peers, the kernels and the compiler; takes ARGS="--threads 2 yolox"
#   make lint      checks the code's format and types, and looks for faults

BUILD_PACKAGES := build-essential cmake ninja-build ccache pkg-config libhwy-dev libflatbuffers-dev \
  flatbuffers-compiler libprotozero-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libzip-dev libcli11-dev \
  libsndfile1-dev libxnnpack-dev libpthreadpool-dev libvulkan-dev libvulkan-volk-dev glslang-tools \
  libcpp-httplib-dev zlib1g-dev python3-dev python3-venv ca-certificates
TEST_PACKAGES := libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev
CROSS_PACKAGES := gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm

CMAKE_FLAGS ?=
ARGS ?=
# On a shared machine a neighbour can slow one whole round, so each shape gets several, spread over the run.
KERNEL_ROUNDS := --benchmark_filter='dense/(bert|resnet)/' --benchmark_repetitions=9 \
  --benchmark_enable_random_interleaving=true
BIN := $(CURDIR)/.venv/bin
TORCH := $(CURDIR)/build/torch
CPP_FILES = $(shell find include src tests bench examples python -regex '.*\.\(c\|cpp\|h\|hpp\)')

.PHONY: demo test test-all bench lint test-packages setup configure wheel torch clean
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
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile

test-all: configure torch
	cmake --build --preset release
	OMP_NUM_THREADS=1 HF_HUB_DISABLE_TELEMETRY=1 "$(TORCH)/bin/python" -m pytest tests/torch \
	  --numprocesses 2 --dist loadfile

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
	scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES) $(CROSS_PACKAGES) graphviz pocketsphinx-testdata \
	  mesa-vulkan-drivers vulkan-validationlayers

configure: setup
	scripts/install-packages.sh $(TEST_PACKAGES)
	cmake --preset release -DFERRULE_PYTHON=ON -DPython_EXECUTABLE="$(BIN)/python" $(CMAKE_FLAGS)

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
