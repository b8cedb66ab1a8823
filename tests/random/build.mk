# Compares random programs with CPython. `make test-random PROGRAMS=20000` is the long run.

PROGRAMS ?= 500

.PHONY: test-random
TESTS += test-random
test-random: all
	@python3 -B tests/random/compare.py $(BUILD)/tensorc --count $(PROGRAMS)
