# Fails allocations throughout the library: see sweep.c. STRIDE=1 fails every one of them in turn.

$(BUILD)/tests/allocation/sweep: $(BUILD)/objects/tests/allocation/sweep.o $(BUILD)/libinternal.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

.PHONY: test-allocation
TESTS += test-allocation
test-allocation: $(BUILD)/tests/allocation/sweep
	@for script in tests/allocation/*.tc; do $< $$script $(or $(STRIDE),13) || exit 1; done
