# `make soak` measures how soon interrupts take effect, and whether memory stays flat in long runs.

.PHONY: soak
soak: all
	@python3 tests/soak/soak.py $(BUILD)/libtensorc.so
