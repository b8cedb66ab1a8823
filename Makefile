# Builds tensorc. All output goes to build/. Each folder's build.mk adds what is particular to that folder.
#
#   make example     deps, all, and then train a LeNet on Fashion-MNIST
#   make check       deps, and then test
#   make deps        install the Debian packages that the build and the tests need
#   make             build the command, the libraries, and each plug-in whose dependency is found
#   make test        run the tests; with SANITIZE=1, under ASan and UBSan in build/sanitize
#   make lint        check format, style, types and layering
#   make bench       time the workloads beside PyTorch, JAX and MindSpore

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

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/generated -Ivm/include
# Nothing unwinds through tensorc at run time, so the tables for that go with the debugging information.
UNWINDING := $(if $(SANITIZE),,-fno-asynchronous-unwind-tables)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(UNWINDING) -fPIC -fvisibility=hidden -fno-semantic-interposition -ffunction-sections \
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
