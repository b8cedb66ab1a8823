# `make soak` measures how soon interrupts take effect, and whether memory stays flat in long runs.
# `make test-kills KILLS=200` kills a script that is saving checkpoints.

KILLS ?= 20

.PHONY: soak test-kills
soak: all
	@python3 tests/soak/soak.py $(BUILD)/libtensorc.so

TESTS += test-kills
test-kills: all
	@python3 tests/soak/kills.py $(BUILD)/tensorc $(KILLS)
