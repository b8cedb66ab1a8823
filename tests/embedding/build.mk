# Hosts, built against an installed copy with pkg-config alone. A sanitized library cannot be used that way.
#
#   make test-dist         the command and a host from the tarball, unpacked elsewhere
#   make test-threads      eight VMs on eight threads under ThreadSanitizer, in a build of its own
#   make bench-embedding   the time of a host's call, start-up time and memory, and the library's size;
#                          with JAX_PYTHON=..., JAX's time for the same call

PACKAGES += python3 python3-numpy g++ cmake

.PHONY: test-embedding test-dist test-threads bench-embedding install-for-tests
TESTS += $(if $(SANITIZE),,test-embedding test-dist)
TEST_PREFIX := $(abspath $(BUILD)/tests/prefix)

install-for-tests: all $(STANDALONE) $(STUBS)
	@rm -rf $(TEST_PREFIX)
	@$(MAKE) --silent install PREFIX=$(TEST_PREFIX) DESTDIR=

test-embedding: install-for-tests
	@INSTALLED=$(TEST_PREFIX) /usr/bin/python3 -B -m unittest discover -s tests/embedding

test-dist: dist
	@elsewhere=$$(mktemp -d) && trap 'rm -rf "$$elsewhere"' EXIT && \
	    tar -C "$$elsewhere" -xf $(BUILD)/tensorc-$(VERSION).tar.gz && \
	    INSTALLED=$$elsewhere/tensorc-$(VERSION) /usr/bin/python3 -B tests/embedding/relocated.py

bench-embedding: install-for-tests
	@INSTALLED=$(TEST_PREFIX) /usr/bin/python3 -B tests/embedding/measure.py $(JAX_PYTHON)

$(BUILD)/tests/threads: $(call objects_of,tests/embedding/threads.c) $(BUILD)/libinternal.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

test-threads:
	@$(MAKE) BUILD=build/threads SANITIZERS=-fsanitize=thread CFLAGS="-O1 -g1" build/threads/tests/threads \
	    build/threads/libtensorc-lapack.so
	@LD_LIBRARY_PATH=build/threads build/threads/tests/threads
