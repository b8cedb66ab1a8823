# Builds tensorc. All output goes to build/. Each folder's build.mk adds what is particular to that folder.
#
# The build.mk that has a target gives its options. `make lint` checks that this list is whole.
#
# Building
#   example              deps, all, and then train a LeNet on Fashion-MNIST
#   deps                 install the Debian packages that the build and the tests need
#   all                  the default: the command, the libraries, and each plug-in whose dependency is found
#   install, uninstall   in PREFIX, with the header, the type stubs, and files for pkg-config and CMake
#   dist                 a tarball that works wherever it is unpacked
#   aarch64              a cross build for 64-bit Arm
#   emulator             the stand-in for a GPU
#   paths                rewrite the list of MindSpore's import paths
#   clean                remove build/
#
# Checking
#   check                deps, and then test
#   lint                 lint-format, lint-tidy, lint-ruff, lint-types, lint-layers and lint-targets
#   test                 all of the next list; with SANITIZE=1, under ASan and UBSan in build/sanitize
#
# The parts of `make test`
#   test-units, test-scripts, test-command    C units, scripts, and the command from outside
#   test-embedding, test-dist                 hosts, on an installed copy and on the tarball
#   test-random, test-modes                   random programs: beside CPython, and in every mode
#   test-arguments, test-sweeps               every function: on awkward arguments; in 16 bits and at ties
#   test-allocation, test-kills               failed allocations, and kills while saving
#   test-damage                               every file reader, on damaged files
#   test-name-table                           the table of lazy names
#   test-distributed                          several ranks, where there is MPI
#   test-cuda, test-nccl, test-failed-steps-emulated    on the emulator
#
# Longer checks, and those that need a peer, a download or a device
#   gpu-check                                 on a real GPU
#   test-cuda-full, test-allocation-emulated  all of that, and failed allocations, on the emulator
#   test-aarch64                              the cross build, under qemu-user
#   test-threads, soak, coverage              ThreadSanitizer; interrupts and long runs; the share of lines tested
#   fuzz                                      every fuzzer; fuzz-NAME runs one
#   test-oracle, test-corpus                  expected outputs beside CPython; compiling a folder of Python
#   test-packages, test-python-packages       popular packages, in tensorc and through CPython
#   test-exchange, test-vision, test-poles    files and images beside MindSpore; infinite gradients beside PyTorch
#   test-export                               exported models under ONNX Runtime, and MindIR to and from MindSpore
#   compare-tokenizers                        beside the `tokenizers` package
#   test-onnx                                 the node tests of the `onnx` package
#   conformance, programs, signatures         MindSpore's own tests, other people's programs, and its API
#
# Benchmarks
#   bench                                     bench-small and bench-models, beside PyTorch, JAX and MindSpore
#   bench-pretrained, bench-epoch             published models; an epoch of the quick start
#   bench-onnx, bench-llama                   imported models, beside ONNX Runtime; decoding, beside llama.cpp
#   bench-operations, bench-linalg            single operations; factorisations and Fourier transforms
#   bench-mechanisms                          fused chains, long graphs and steady loops
#   bench-activations, bench-traffic          the memory of training; the bytes that kernels move
#   bench-interpreter, bench-compiler         the language alone
#   bench-pipeline, bench-ranks               loading images; training on two ranks
#   bench-embedding, bench-python             a call from a host; a call into CPython

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g1
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# A request that is too large must fail, as it does without the sanitizer.
export ASAN_OPTIONS ?= allocator_may_return_null=1
endif
BUILD ?= build
CFLAGS ?= -O2 -g1
PREFIX ?= /usr/local
OBJCOPY ?= objcopy

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/generated -Ivm/include
# Nothing unwinds through tensorc at run time, so the tables for that go with the debugging information.
UNWINDING := $(if $(SANITIZE),,-fno-asynchronous-unwind-tables)
# So that C means on Arm what it does on x86: there `char` has no sign, and every `a * b + c` would be rounded once.
IS_ARM := $(findstring aarch64,$(shell $(CC) -dumpmachine))
PORTABILITY := $(if $(IS_ARM),-fsigned-char -ffp-contract=off)
COMPILE = $(CC) $(LANGUAGE) $(PORTABILITY) $(WARNINGS) $(UNWINDING) -fPIC -fvisibility=hidden -fno-semantic-interposition -ffunction-sections \
          -fdata-sections -MMD -MP $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS)
LINK = $(CC) $(SANITIZERS) -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS)

sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects_of = $(patsubst %.c,$(BUILD)/objects/%.o,$(patsubst $(BUILD)/%,%,$(1)))

# What the fragments add to.
PACKAGES := build-essential pkg-config dataset-fashion-mnist
CORE_OBJECTS :=
CORE_LIBRARIES := -lm -ldl -lpthread
GENERATED_HEADERS :=
PRODUCTS :=
TESTS :=

include $(wildcard $(addsuffix /build.mk,lang ops vm stdlib cuda tests))

.PHONY: all deps test example check clean
all: $(PRODUCTS)

test: $(TESTS)

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
deps:
	@dpkg -s $(PACKAGES) >/dev/null 2>&1 || { $(AS_ROOT) apt-get update && \
	    $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(PACKAGES); }

# Each starts make again once the packages are in, since that decides which plug-ins can be built.
example: deps
	@$(MAKE) -j$$(nproc) all
	$(BUILD)/tensorc docs/examples/fashion_mnist.tc

check: deps
	@$(MAKE) -j$$(nproc) --output-sync=target test

clean:
	rm -rf build

$(BUILD)/objects/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) -c $< -o $@

$(BUILD)/objects/generated/%.o: $(BUILD)/generated/%.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) -c $< -o $@

# Every internal symbol is visible in this archive, for the unit tests and the build's own tools.
$(BUILD)/libinternal.a: $(CORE_OBJECTS)
	@rm -f $@
	@$(AR) rcsT $@ $^

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
