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
