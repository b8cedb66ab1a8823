# The command is linked statically with the library, which saves it the dynamic loader's time.

PACKAGES += libedit-dev
PRODUCTS += $(BUILD)/tensorc

$(BUILD)/tests/unit/vm/test_processors: $(call objects_of,vm/cli/processors.c)

$(BUILD)/tensorc: $(call objects_of,$(call sources_in,vm/cli)) $(BUILD)/libinternal.a
	@echo "  LINK  $@"
	@$(LINK) $^ $(CORE_LIBRARIES) $(FIND_CARRIED) -o $@
