# The figures of docs/onnx.md. `make test-onnx` runs the node tests of the `onnx` package, where PATTERN picks some.
# `make bench-onnx` runs three full-size models beside ONNX Runtime, and downloads 90 MB.

ONNX_PYTHON ?= $(BUILD)/peers/onnx/bin/python
$(BUILD)/peers/onnx/bin/python: REQUIREMENTS := onnx onnxruntime onnxscript torch pillow huggingface_hub

.PHONY: test-onnx bench-onnx
test-onnx: all $(filter $(BUILD)/%,$(ONNX_PYTHON))
	$(ONNX_PYTHON) -B tests/onnx/write_node_tests.py $(BUILD)/onnx/node
	$(BUILD)/tensorc tests/onnx/node_tests.tc $(BUILD)/onnx/node '$(PATTERN)'

bench-onnx: all $(filter $(BUILD)/%,$(ONNX_PYTHON))
	$(ONNX_PYTHON) -B tests/onnx/compare.py $(BUILD)/tensorc $(BUILD)/onnx/models $(THREADS)
