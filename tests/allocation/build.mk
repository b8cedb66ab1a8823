# Fails allocations throughout the library: see sweep.c. STRIDE=1 fails every one of them in turn.

$(BUILD)/tests/allocation/sweep: $(BUILD)/objects/tests/allocation/sweep.o $(BUILD)/libinternal.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

.PHONY: test-allocation test-allocation-emulated
TESTS += test-allocation
test-allocation: $(BUILD)/tests/allocation/sweep $(BUILT_LAPACK_PLUGIN)
	@for script in tests/allocation/*.tc; do LD_LIBRARY_PATH=$(BUILD) $< $$script $(or $(STRIDE),13) || exit 1; done

# The same on the emulated GPU, whose allocations fail too. The plug-in is found by the loader's path.
test-allocation-emulated: $(BUILD)/tests/allocation/sweep emulator $(BUILT_LAPACK_PLUGIN)
	@for script in tensors steps; do \
	    LD_LIBRARY_PATH=$(BUILD) $(BUILD)/emulate $< tests/allocation/$$script.tc $(or $(STRIDE),13) gpu || exit 1; \
	done
