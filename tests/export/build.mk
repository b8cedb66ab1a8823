# `make test-export` runs exported models under ONNX Runtime and MindSpore, and MindSpore's own files here.

EXPORTED := $(abspath $(BUILD))/exported

.PHONY: test-export
test-export: all $(filter $(BUILD)/%,$(PEERS_PYTHON) $(MINDSPORE_PYTHON))
	@rm -rf $(EXPORTED)
	$(BUILD)/tensorc tests/export/write.tc $(EXPORTED)
	$(PEERS_PYTHON) -B tests/export/with_peer.py onnx $(EXPORTED)
	env -C $(EXPORTED) $(abspath $(MINDSPORE_PYTHON)) -B $(abspath tests/export/with_peer.py) mindspore .
	$(BUILD)/tensorc tests/export/read.tc $(EXPORTED)/theirs
