# Each tests/unit/**/test_*.c is one cmocka program. Sub-folders of tests/ with a build.mk add their own targets.

PACKAGES += libcmocka-dev

UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests/unit -name 'test_*.c')))

$(BUILD)/tests/unit/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/libinternal.a
	@mkdir -p $(@D)
	@$(LINK) $(filter %.o,$^) $(BUILD)/libinternal.a $(CORE_LIBRARIES) -lcmocka -o $@

.PHONY: test-units
TESTS += test-units
test-units: all $(UNIT_PROGRAMS)
	@for program in $(UNIT_PROGRAMS); do $$program || exit 1; done

include $(wildcard tests/*/build.mk)
