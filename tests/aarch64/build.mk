# `make aarch64` cross-builds into build/aarch64, and `make test-aarch64` runs the unit tests and the script tests there
# under qemu-user; ONLY="tests/numpy tests/unit/cpu" picks folders. Neither is part of `make test`.
# They need: apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user. The Arm libraries are downloaded.

ARM := build/aarch64
ARM_ROOT := $(abspath $(ARM)/root)
ARM_LIBRARIES := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu:$(ARM_ROOT)/lib/aarch64-linux-gnu
ARM_PACKAGES := libtommath1 libtommath-dev libutf8proc2 libutf8proc-dev libcmocka0 libcmocka-dev libpcre2-8-0 libpcre2-32-0 \
    zlib1g libpng16-16 libturbojpeg0 libsqlite3-0 libbz2-1.0 liblzma5 libssl3 libssl-dev libc6 \
    libopenblas-serial-dev libgfortran5 libgcc-s1
ARM_APT := apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::lists=$(ARM_ROOT)/lists \
    -o Dir::State::status=/dev/null -o Dir::Cache=$(ARM_ROOT)/cache
ARM_RUN := qemu-aarch64 -cpu cortex-a72 -L $(ARM_ROOT) -E LD_LIBRARY_PATH=$(ARM_LIBRARIES) \
    -E GCONV_PATH=$(ARM_ROOT)/usr/lib/aarch64-linux-gnu/gconv
ARM_MAKE = $(MAKE) BUILD=$(ARM) CC=aarch64-linux-gnu-gcc LD=aarch64-linux-gnu-ld OBJCOPY=aarch64-linux-gnu-objcopy \
    AR=aarch64-linux-gnu-ar EMBED=$(BUILD)/embed CPPFLAGS="-isystem $(ARM_ROOT)/usr/include/aarch64-linux-gnu" \
    OPENBLAS_ARCHIVE=$(ARM_ROOT)/usr/lib/aarch64-linux-gnu/openblas-serial/libopenblas.a \
    LDFLAGS="-L$(ARM_ROOT)/usr/lib/aarch64-linux-gnu"
# The bridge to CPython is left out, since this machine's Python is not built for Arm.
ARM_TESTED = $(or $(TESTED),$(filter-out tests/cpython/,$(wildcard tests/*/)))
ARM_UNITS = $(patsubst %.c,$(ARM)/%,$(sort $(shell find $(ARM_TESTED) -path 'tests/unit/*' -name 'test_*.c')))
ARM_SCRIPTS = $(filter-out tests/unit%,$(ARM_TESTED))

# They are unpacked here, so that the machine's own packages stay as they are.
$(ARM)/root/unpacked: tests/aarch64/build.mk
	mkdir -p $(ARM_ROOT)/lists/partial $(ARM_ROOT)/cache
	cd $(ARM_ROOT) && $(ARM_APT) update && $(ARM_APT) download $(ARM_PACKAGES) && for each in *.deb; do dpkg -x $$each .; done
	@touch $@

.PHONY: aarch64 test-aarch64
aarch64: $(ARM)/root/unpacked $(BUILD)/embed
	@+$(ARM_MAKE) $(ARM)/tensorc $(ARM)/libtensorc.so $(ARM)/libtensorc.a $(ARM)/libtensorc-lapack.so

test-aarch64: aarch64
	@+$(ARM_MAKE) $(ARM)/tensorc $(ARM_UNITS)
	@printf '#!/bin/sh\nexec %s "$$@"\n' "$(ARM_RUN) $(abspath $(ARM)/tensorc)" >$(ARM)/emulated && chmod +x $(ARM)/emulated
	@failed=0; for program in $(ARM_UNITS); do $(ARM_RUN) $$program || failed=1; done; \
	    $(if $(ARM_SCRIPTS),tests/runners/run $(ARM)/emulated $(ARM_SCRIPTS) || failed=1;) exit $$failed
