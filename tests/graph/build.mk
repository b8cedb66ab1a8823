# Random tensor programs must mean the same in every mode, on each vector instruction set that this processor has.
# `make test-modes MODE_PROGRAMS=50000` is a long run.

MODE_PROGRAMS ?= 500

.PHONY: test-modes
TESTS += test-modes
test-modes: all
	@for set in $(CPU_SETS); do \
	    export TENSORC_VECTORS=$$set; \
	    if $(BUILD)/tensorc -c 'import mindspore; mindspore.Tensor(1)' 2>&1 | grep -q TENSORC_VECTORS; then \
	        echo "$$set: this processor lacks it"; \
	    else \
	        printf "$$set: " && $(BUILD)/tensorc tests/graph/programs.tc 0 $(MODE_PROGRAMS) || exit 1; \
	    fi; \
	done

# A GPU's errors arrive late, and must still leave the weights alone.
.PHONY: test-failed-steps-emulated
ifdef CUDA_RELEASE
TESTS += test-failed-steps-emulated
test-failed-steps-emulated: all emulator
	@$(BUILD)/emulate $(BUILD)/tensorc --device gpu test -q tests/graph/test_failed_steps.tc
endif
