.PHONY: test-name-table
TESTS += test-name-table
test-name-table: $(BUILD)/embed
	@python3 tests/names/refusals.py $<
