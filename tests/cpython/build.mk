# Tests of the bridge to CPython that need packages. Those that need only its standard library are script tests.

PACKAGES += libpython3-dev

ifdef SANITIZE
export LSAN_OPTIONS ?= suppressions=$(abspath tests/cpython/leaks.supp):print_suppressions=0
endif

PACKAGES_PYTHON ?= $(BUILD)/peers/packages/bin/python
$(BUILD)/peers/packages/bin/python: REQUIREMENTS := matplotlib opencv-python-headless pandas pillow

# `make test-python-packages` plots, augments and reads with real packages, and makes a million calls.
.PHONY: test-python-packages
test-python-packages: all $(filter $(BUILD)/%,$(PACKAGES_PYTHON))
	TENSORC_PYTHON=$(PACKAGES_PYTHON) $(BUILD)/tensorc test tests/cpython/packages.tc

# `make test-vision` compares the vision transforms with the real MindSpore's, which it calls through the bridge.
.PHONY: test-vision
test-vision: all $(filter $(BUILD)/%,$(MINDSPORE_PYTHON))
	TENSORC_PYTHON=$(MINDSPORE_PYTHON) $(BUILD)/tensorc test tests/data/beside_mindspore.tc

.PHONY: bench-python
bench-python: all $(filter $(BUILD)/%,$(PACKAGES_PYTHON))
	TENSORC_PYTHON=$(PACKAGES_PYTHON) $(BUILD)/tensorc tests/bench/bridge.py
