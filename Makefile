# The front door. Every target installs what it needs under .env/, without root.
BUILD_ENV := $(CURDIR)/.env/build
DEV_ENV := $(CURDIR)/.env/dev
PYTHON := "$(DEV_ENV)/bin/python"
# One worker more than there are cores, since many tests wait.
PYTEST := $(PYTHON) -m pytest --numprocesses $(shell expr $$(nproc) + 1)
# Some tests watch real processes by the clock, and a crowded machine can upset them. What fails gets one turn alone.
pytest = $(PYTEST) --cache-clear -m "$(1)" || $(PYTHON) -m pytest --last-failed -m "$(1)"
CMAKE := "$(BUILD_ENV)/bin/cmake"
CONFIGURE := $(CMAKE) -S . -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$(BUILD_ENV)" \
	-DCMAKE_CXX_COMPILER="$(BUILD_ENV)/bin/g++" -DCMAKE_MAKE_PROGRAM="$(BUILD_ENV)/bin/ninja" \
	-DTRAINFARE_STATIC_LIBARCHIVE=ON -DTRAINFARE_WARNINGS_AS_ERRORS=ON -DTRAINFARE_TESTS=ON \
	-DTRAINFARE_ALE_SOURCE="$(CURDIR)/.env/ale"

# Another conda environment's flags would mix its libraries with ours.
unexport CFLAGS CXXFLAGS CPPFLAGS LDFLAGS PYTHONHOME PYTHONPATH

.PHONY: all demo test test-slow sanitize lint format bench tables package install clean
.NOTPARALLEL:

all: build/build.ninja
	@$(CMAKE) --build build --target programs

demo: all
	build/trainfare train deep-mnist --data sample --steps 1000 --out build/demo --restart
	@echo
	build/trainfare plan build/demo --steps 20000

test: build/build.ninja .env/dev/.installed .env/frameworks/.installed
	@$(CMAKE) --build build
	build/unit_tests --gtest_brief=1
	$(call pytest,not slow)

test-slow: build/build.ninja .env/dev/.installed .env/frameworks/.installed .env/cluster/.installed sanitize
	@$(CMAKE) --build build
	$(call pytest,slow)

sanitize: build/sanitize/build.ninja .env/dev/.installed
	@$(CMAKE) --build build/sanitize --target unit_tests engine_driver
	RC_PARAMS="seed=1 max_success=20" build/sanitize/unit_tests --gtest_brief=1
	ENGINE_DRIVER=build/sanitize/engine_driver $(PYTEST) tests/engine/test_operations.py -k "not pjrt"

lint: build/lint/build.ninja .env/dev/.installed
	@$(CMAKE) --build build/lint --target build.ninja
	@tools/lint.sh

format: .env/dev/.installed
	@tools/lint.sh --format

bench: all .env/dev/.installed .env/bench/.installed
	.env/bench/bin/python bench/against_pytorch.py build/trainfare
	ONEDNN_MAX_CPU_ISA=AVX2 .env/bench/bin/python bench/against_pytorch.py build/trainfare 7 deep-mnist cifar10
	@$(CMAKE) --build build --target machine_limits
	$(PYTHON) bench/floors.py build/trainfare
	$(PYTHON) bench/conditions.py build/trainfare
	$(PYTHON) bench/probe_overhead.py build/trainfare
	$(PYTHON) bench/large_checkpoint.py build/trainfare

# Refits the built-in tables to the published figures in SOURCES, and prints their errors.
SOURCES ?= ../shared
tables: all .env/dev/.installed
	$(PYTHON) calibration/make_device_table.py "$(SOURCES)"
	@$(CMAKE) --build build --target fit_tables
	rm -rf build/published
	$(PYTHON) calibration/published_jobs.py "$(SOURCES)" build/published
	cd build/published && tar --owner=0 --group=0 -c -- *+* | xz -9 >../../calibration/published_traces.tar.xz
	build/fit_tables "$(SOURCES)" calibration/tables build/published

package: all
	@packaging/package.sh

PREFIX ?= $(HOME)/.local
install: all
	@packaging/install.sh "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

clean:
	rm -rf build

# Only dqn-breakout needs it, so a failure is reported and passed over. The next `make` tries again.
.env/ale/.fetched: env/fetch-ale.sh | .env/build/.installed
	@if $< "$(BUILD_ENV)/bin/python" .env/ale; then touch $@ CMakeLists.txt; \
	else echo "Building without the Atari emulator." >&2; fi

.env/%/.installed: env/%.yml
	@env/make-environment.sh $< "$(CURDIR)/.env/$*"
	@touch $@

build/build.ninja: .env/build/.installed | .env/ale/.fetched
	@$(CONFIGURE) --fresh -B build

build/sanitize/build.ninja: .env/build/.installed
	@$(CONFIGURE) --fresh -B build/sanitize -DTRAINFARE_SANITIZE=ON

# Only for its list of commands. Clang cannot read GCC's precompiled header, and is quickest on whole modules.
build/lint/build.ninja: .env/build/.installed | .env/ale/.fetched
	@$(CONFIGURE) --fresh -B build/lint -DTRAINFARE_PRECOMPILE=OFF -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
