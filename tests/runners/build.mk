# Tests that are scripts. `make test-scripts ONLY="tests/modules"` runs those under some folders.
#
#   X.tc with X.out beside it   must print just that and exit with 0. `make test-oracle` checks each against CPython.
#   test_*.tc                   runs under `tensorc test`; and again in Graph mode if it imports mindspore.

TESTED = $(filter tests/%,$(ONLY))

.PHONY: test-scripts test-oracle
TESTS += test-scripts
test-scripts: all
	@tests/runners/run $(BUILD)/tensorc $(or $(TESTED),tests)

test-oracle:
	@tests/runners/run --oracle python3 $(or $(TESTED),tests)

# The share of lines that the tests run, by layer. It needs gcov, which comes with GCC.
.PHONY: coverage
coverage:
	@-$(MAKE) -k BUILD=build/coverage CFLAGS="-O1 --coverage" LDFLAGS=--coverage test-units test-scripts test-random \
	    test-command test-distributed test-allocation test-arguments test-modes
	@for layer in lang vm ops; do \
	    find build/coverage/objects/$$layer -name '*.gcda' | xargs gcov --no-output | \
	        sed -n "\$$s/Lines executed:/$$layer: /p"; \
	done
