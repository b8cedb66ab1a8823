# Calls everything with awkward arguments: see everything.tc. STRIDE=1 is the long run.

$(BUILD)/tests/arguments/sweep: $(BUILD)/objects/tests/arguments/sweep.o $(BUILD)/libinternal.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

.PHONY: test-arguments
TESTS += test-arguments
test-arguments: $(BUILD)/tests/arguments/sweep $(BUILT_LAPACK_PLUGIN)
	@LD_LIBRARY_PATH=$(BUILD) $< tests/arguments/everything.tc $(or $(STRIDE),11)
