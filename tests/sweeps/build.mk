# Every public function, primitive class, cell and optimizer, in 16-bit floats and at zeros and ties.
# `make test-poles TORCH_PYTHON=...` checks the list of infinite gradients against PyTorch.

TORCH_PYTHON ?= python3

.PHONY: test-sweeps test-poles
TESTS += test-sweeps
test-sweeps: export GLOG_v = 3
test-sweeps: all
	@$(BUILD)/tensorc tests/sweeps/precision.tc
	@$(BUILD)/tensorc tests/sweeps/gradients.tc
	@$(BUILD)/tensorc --mode graph tests/sweeps/gradients.tc

test-poles:
	@$(TORCH_PYTHON) tests/sweeps/poles.py
